//! What will this user data do on this image?

use crate::formats::text::{capture, regex};
use crate::world::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ImageKind {
    /// Published for EKS, for this Kubernetes version if its name tells.
    Eks(Family, Option<Version>),
    /// A plain operating system from Amazon, with no kubelet.
    Plain,
    Custom,
}

/// Judged by name, which copies keep.
pub fn image_kind(image: &Image) -> ImageKind {
    let name = image.name.as_str();
    let version = capture(regex!(r"-(1\.\d\d)(?:-|$)"), name).and_then(|version| version.parse().ok());
    let families = [
        (regex!(r"^amazon-eks-node-al2023-"), Family::Al2023),
        (regex!(r"^amazon-eks-(arm64-|gpu-)?node-1\.\d+-v\d+$"), Family::Al2),
        (regex!(r"^bottlerocket-aws-k8s-"), Family::Bottlerocket),
        (regex!(r"^Windows_Server-.*-EKS_Optimized-"), Family::Windows),
    ];
    match families.into_iter().find(|(pattern, _)| pattern.is_match(name)) {
        Some((_, family)) => ImageKind::Eks(family, version),
        None if regex!(r"^(al2023-ami-|amzn2-ami-|bottlerocket-aws-ecs-|Windows_Server-.*-Base-|ubuntu/images/)")
            .is_match(name) =>
        {
            ImageKind::Plain
        }
        None => ImageKind::Custom,
    }
}

pub fn image<'w>(world: &'w World, group: &'w Group) -> Option<(&'w ImageId, &'w Image)> {
    let id = group.launch.as_ref().ok()?.image.as_ref()?;
    Some((id, world.compute.images.get(id).ok()??))
}

/// None for a custom image.
pub fn family(world: &World, group: &Group) -> Option<Family> {
    match image(world, group) {
        Some((_, image)) => match image_kind(image) {
            ImageKind::Eks(family, _) => Some(family),
            _ => image.windows.then_some(Family::Windows),
        },
        None => group.image_type.as_deref().and_then(Family::named).or(group.launch.as_ref().ok()?.family),
    }
}

pub fn user_data(group: &Group) -> Seen<&UserData> {
    Ok(group.launch.as_ref()?.user_data.as_ref()?)
}

/// The bootstrap that the image acts on.
pub fn bootstrap<'w>(world: &World, group: &'w Group) -> Option<&'w Bootstrap> {
    let family = family(world, group);
    user_data(group).ok()?.bootstraps.iter().rfind(|bootstrap| family.is_none_or(|family| family == bootstrap.family))
}

/// Whether the group is meant to run Windows. A Windows image under a Linux bootstrap is a slip, not an intention.
pub fn is_windows(world: &World, group: &Group) -> bool {
    let for_linux =
        |data: &UserData| !data.bootstraps.is_empty() && data.bootstraps.iter().all(|it| it.family != Family::Windows);
    family(world, group).map_or_else(
        || bootstrap(world, group).is_some_and(|bootstrap| bootstrap.family == Family::Windows),
        |family| family == Family::Windows && !user_data(group).is_ok_and(for_linux),
    )
}

/// The scripts for AL2 and Windows ask EKS for whatever they are not given.
pub fn describes_cluster(world: &World, group: &Group) -> bool {
    let added = group.launch.as_ref().is_ok_and(|launch| launch.bootstrap_added);
    let asks = |it: &Bootstrap| {
        matches!(it.family, Family::Al2 | Family::Windows) && [&it.host, &it.certificate].contains(&&Given::Absent)
    };
    !added && bootstrap(world, group).is_some_and(asks)
}

/// Nodes that are named after their instance do not ask EC2 for their DNS name.
pub fn has_instance_id_names(world: &World, group: &Group) -> bool {
    group.kind == GroupKind::AutoMode || bootstrap(world, group).is_some_and(|bootstrap| bootstrap.instance_id_names)
}

pub fn kubelet_version(world: &World, group: &Group) -> Option<Version> {
    match image(world, group).map(|(_, image)| image_kind(image)) {
        Some(ImageKind::Eks(_, Some(version))) => Some(version),
        _ => world.cluster().ok()?.version,
    }
}
