//! Finds the bootstrap call in a shell or PowerShell script.

use std::collections::HashMap;

use super::{certificate_digest, cluster_name, given, host_of, label_keys};
use crate::formats::text::{capture, regex};
use crate::world::{Bootstrap, Family, Given, UserData};

/// Commands that cannot join a node. A script with any other command is one that eksfix does not understand.
const HARMLESS: &[&str] = &[
    "set",
    "echo",
    "printf",
    "export",
    "yum",
    "dnf",
    "mkdir",
    "chmod",
    "chown",
    "touch",
    "sysctl",
    "sleep",
    "true",
    "exit",
    "date",
    "hostnamectl",
    "timedatectl",
    "logger",
    "modprobe",
    "ulimit",
    "cd",
];

pub fn shell(script: &str, data: &mut UserData) {
    let script = script.replace("\r\n", "\n").replace("\\\n", " ");
    let mut variables: HashMap<&str, Option<&str>> = HashMap::new();
    for line in script.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(assigned) = regex!(r#"^(?:export +)?(\w+)=(?:"([^"]*)"|'([^']*)'|([^\s;&|]*))$"#).captures(line) {
            let mut parts = assigned.iter().skip(1).flatten().map(|part| part.as_str());
            if let (Some(name), value) = (parts.next(), parts.next()) {
                // A variable that is set twice depends on control flow.
                variables.entry(name).and_modify(|known| *known = None).or_insert(value);
            }
        } else if let Some(arguments) =
            capture(regex!(r"^(?:- +)?(?:(?:sudo|exec|bash|sh|/bin/bash) +)*/etc/eks/bootstrap\.sh(.*)"), line)
        {
            add_call(data, bootstrap_call(arguments, &variables));
        } else if regex!(r"\bnodeadm +init\b").is_match(line) {
            data.opaque = true;
            data.bootstraps.push(nodeadm_call());
        } else {
            for assigned in regex!(r"(\w+)\+?=").captures_iter(line).filter_map(|found| found.get(1)) {
                variables.insert(assigned.as_str(), None);
            }
            let is_harmless = |command: &str| command.split_whitespace().next().is_none_or(|name| HARMLESS.contains(&name));
            data.opaque |= line.contains("$(")
                || line.contains('`')
                || !line.split([';', '|']).flat_map(|it| it.split("&&")).all(is_harmless);
        }
    }
}

/// Which of two different calls runs depends on control flow.
fn add_call(data: &mut UserData, mut call: Bootstrap) {
    if let Some(earlier) = data.bootstraps.pop_if(|earlier| earlier.family == call.family) {
        for (own, other) in
            [(&mut call.cluster, earlier.cluster), (&mut call.host, earlier.host), (&mut call.certificate, earlier.certificate)]
        {
            if *own != other {
                *own = Given::Computed;
            }
        }
        call.labels.retain(|label| earlier.labels.contains(label));
    }
    data.bootstraps.push(call);
}

/// Its NodeConfig is a file that the script or the image provides.
fn nodeadm_call() -> Bootstrap {
    let unknown = || Given::Computed;
    Bootstrap {
        cluster: unknown(),
        host: unknown(),
        certificate: unknown(),
        service_cidr: unknown(),
        ..Bootstrap::new(Family::Al2023)
    }
}

fn bootstrap_call(arguments: &str, variables: &HashMap<&str, Option<&str>>) -> Bootstrap {
    const MAX_EXPANSIONS: usize = 32;
    let expand = |found: &regex::Captures| {
        let name = found[0].trim_matches(['$', '{', '}']);
        variables.get(name).copied().flatten().filter(|value| value.len() < 8192).unwrap_or(&found[0]).to_owned()
    };
    let arguments = regex!(r"\$\{\w+\}|\$\w+").replacen(arguments, MAX_EXPANSIONS, expand);
    let mut call = Bootstrap { cluster: Given::Computed, ..Bootstrap::new(Family::Al2) };
    call.labels = label_keys(&arguments).collect();
    let mut words = shlex::Shlex::new(&arguments).take_while(|word| !word.contains(['>', '|', ';']) && !word.starts_with('&'));
    let mut named = false;
    while let Some(word) = words.next() {
        match word.as_str() {
            "--apiserver-endpoint" => call.host = given(words.next().as_deref(), host_of),
            "--b64-cluster-ca" => call.certificate = given(words.next().as_deref(), |it| Some(certificate_digest(it))),
            // Every option of the script takes a value.
            option if option.starts_with("--") => drop(words.next()),
            name if !named => (call.cluster, named) = (given(Some(name), cluster_name), true),
            _ => {}
        }
    }
    call
}

pub fn powershell(script: &str, data: &mut UserData) {
    let argument = |name: &str| {
        let found = regex!(r#"(?i)-(EKSClusterName|APIServerEndpoint|Base64ClusterCA|ServiceCIDR)\s+["']?([^\s"']+)"#)
            .captures_iter(script);
        found
            .filter(|found| found[1].eq_ignore_ascii_case(name))
            .last()
            .and_then(|found| found.get(2))
            .map(|value| value.as_str())
    };
    if argument("EKSClusterName").is_none() {
        data.opaque = true;
        return;
    }
    data.bootstraps.push(Bootstrap {
        cluster: given(argument("EKSClusterName"), cluster_name),
        host: given(argument("APIServerEndpoint"), host_of),
        certificate: given(argument("Base64ClusterCA"), |it| Some(certificate_digest(it))),
        service_cidr: given(argument("ServiceCIDR"), super::settings::cidr),
        labels: label_keys(script).collect(),
        ..Bootstrap::new(Family::Windows)
    });
}
