# A cluster in two local modules, wired with variables, outputs, for_each, inline routes and a launch template.

provider "aws" {
  region = "us-west-2"
}

module "network" {
  source = "./network"
  zones  = { a = 1, b = 2 }
}

module "cluster" {
  source       = "./cluster"
  vpc_id       = module.network.vpc_id
  subnet_ids   = module.network.private_subnets
  admitted_ips = module.network.nat_ips
}

# FILE network/main.tf

variable "zones" {}

resource "aws_vpc" "this" {
  cidr_block           = "10.0.0.0/16"
  enable_dns_hostnames = true
}

locals {
  vpc_id = aws_vpc.this.id
}

resource "aws_internet_gateway" "this" {
  vpc_id = local.vpc_id
}

resource "aws_subnet" "public" {
  for_each          = var.zones
  vpc_id            = local.vpc_id
  availability_zone = "us-west-2${each.key}"
  cidr_block        = "10.0.10${each.value}.0/24"
}

resource "aws_subnet" "private" {
  for_each          = var.zones
  vpc_id            = local.vpc_id
  availability_zone = "us-west-2${each.key}"
  cidr_block        = "10.0.${each.value}.0/24"
}

resource "aws_eip" "nat" {
  for_each = var.zones
}

resource "aws_nat_gateway" "this" {
  for_each      = aws_subnet.public
  subnet_id     = each.value.id
  allocation_id = aws_eip.nat[each.key].id
}

resource "aws_default_route_table" "public" {
  default_route_table_id = aws_vpc.this.default_route_table_id

  route {
    cidr_block = "0.0.0.0/0"
    gateway_id = aws_internet_gateway.this.id
  }
}

resource "aws_route_table" "private" {
  for_each = var.zones
  vpc_id   = local.vpc_id

  route {
    cidr_block     = "0.0.0.0/0"
    nat_gateway_id = aws_nat_gateway.this[each.key].id
  }
}

resource "aws_route_table_association" "private" {
  for_each       = aws_subnet.private
  subnet_id      = each.value.id
  route_table_id = aws_route_table.private[each.key].id
}

output "vpc_id" {
  value = aws_vpc.this.id
}

output "private_subnets" {
  value = [for subnet in aws_subnet.private : subnet.id]
}

output "nat_ips" {
  value = { for zone, address in aws_eip.nat : zone => "${address.public_ip}/32" }
}

# FILE cluster/main.tf

variable "vpc_id" {}
variable "subnet_ids" {}
variable "admitted_ips" {}

data "aws_iam_policy_document" "trust" {
  for_each = toset(["eks", "ec2"])

  statement {
    actions = ["sts:AssumeRole"]

    principals {
      type        = "Service"
      identifiers = ["${each.key}.amazonaws.com"]
    }
  }
}

resource "aws_iam_role" "cluster" {
  assume_role_policy = data.aws_iam_policy_document.trust["eks"].json
}

resource "aws_iam_role_policy_attachment" "cluster" {
  role       = aws_iam_role.cluster.name
  policy_arn = "arn:aws:iam::aws:policy/AmazonEKSClusterPolicy"
}

resource "aws_iam_role" "nodes" {
  assume_role_policy = data.aws_iam_policy_document.trust["ec2"].json
}

resource "aws_iam_role_policy_attachment" "nodes" {
  for_each   = toset(["AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryPullOnly"])
  role       = aws_iam_role.nodes.name
  policy_arn = "arn:aws:iam::aws:policy/${each.key}"
}

resource "aws_eks_cluster" "this" {
  name                          = "shop"
  role_arn                      = aws_iam_role.cluster.arn
  bootstrap_self_managed_addons = false

  access_config {
    authentication_mode = "API"
  }

  vpc_config {
    subnet_ids          = var.subnet_ids
    public_access_cidrs = values(var.admitted_ips)
  }
}

resource "aws_eks_addon" "this" {
  for_each     = toset(["vpc-cni", "kube-proxy"])
  cluster_name = aws_eks_cluster.this.id
  addon_name   = each.key
}

resource "aws_eks_node_group" "managed" {
  cluster_name  = aws_eks_cluster.this.id
  node_role_arn = aws_iam_role.nodes.arn
  subnet_ids    = var.subnet_ids

  scaling_config {
    min_size     = 1
    desired_size = 1
    max_size     = 1
  }
}

resource "aws_iam_role" "own" {
  assume_role_policy  = data.aws_iam_policy_document.trust["ec2"].json
  managed_policy_arns = [for attachment in aws_iam_role_policy_attachment.nodes : attachment.policy_arn]
}

resource "aws_iam_instance_profile" "own" {
  role = aws_iam_role.own.name
}

resource "aws_eks_access_entry" "own" {
  cluster_name  = aws_eks_cluster.this.name
  principal_arn = aws_iam_role.own.arn
  type          = "EC2_LINUX"
}

resource "aws_security_group" "own" {
  vpc_id = var.vpc_id

  ingress {
    protocol  = "-1"
    from_port = 0
    to_port   = 0
    self      = true
  }

  ingress {
    protocol        = "tcp"
    from_port       = 10250
    to_port         = 10250
    security_groups = [aws_eks_cluster.this.vpc_config[0].cluster_security_group_id]
  }

  egress {
    protocol    = "-1"
    from_port   = 0
    to_port     = 0
    cidr_blocks = ["0.0.0.0/0"]
  }
}

resource "aws_launch_template" "own" {
  image_id               = "resolve:ssm:/aws/service/eks/optimized-ami/1.34/amazon-linux-2023/x86_64/standard/recommended/image_id"
  instance_type          = "m5.large"
  vpc_security_group_ids = [aws_security_group.own.id]
  user_data              = base64encode(aws_eks_cluster.this.endpoint)

  iam_instance_profile {
    arn = aws_iam_instance_profile.own.arn
  }
}

resource "aws_autoscaling_group" "own" {
  min_size            = 1
  max_size            = 1
  vpc_zone_identifier = var.subnet_ids

  launch_template {
    id = aws_launch_template.own.id
  }

  tag {
    key                 = "kubernetes.io/cluster/shop"
    value               = "owned"
    propagate_at_launch = true
  }
}
