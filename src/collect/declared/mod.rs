//! Loads a Terraform plan or an eksctl config into a World.
