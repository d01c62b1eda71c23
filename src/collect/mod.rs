//! Builds a World from an account, a log, a Terraform plan or an eksctl file.
