# A cluster behind an allow-list, with the nodes in private subnets.

provider "aws" {
  region = "us-west-2"
}

locals {
  name = "shop"
}

module "eks" {
  source  = "terraform-aws-modules/eks/aws"
  version = "18.8.1"

  cluster_name                    = local.name
  cluster_version                 = "1.34"
  cluster_endpoint_private_access = false
  cluster_endpoint_public_access  = true

  # Reviewed by security every quarter.
  cluster_endpoint_public_access_cidrs = ["81.2.69.0/24"] # the office

  vpc_id     = module.vpc.vpc_id
  subnet_ids = module.vpc.private_subnets

  eks_managed_node_group_defaults = {
    disk_size      = 50
    instance_types = ["m5.large"]
  }

  eks_managed_node_groups = {
    # Runs the storefront.
    workers = {}
  }
}

module "vpc" {
  source  = "terraform-aws-modules/vpc/aws"
  version = "3.12.0"

  name = local.name
  cidr = "10.0.0.0/16"

  azs             = ["us-west-2a", "us-west-2b"]
  private_subnets = ["10.0.16.0/20", "10.0.32.0/20"]
  public_subnets  = ["10.0.101.0/24", "10.0.102.0/24"]

  enable_nat_gateway = true
  single_nat_gateway = true # to save money
}
