#cloud-config
runcmd:
  - /etc/eks/bootstrap.sh shop
