//! Fixes as Terraform, eksctl, AWS CLI and Kubernetes text.
