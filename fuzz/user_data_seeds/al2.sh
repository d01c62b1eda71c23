#!/bin/bash
NAME=shop
export HTTPS_PROXY=http://proxy:3128
/etc/eks/bootstrap.sh "$NAME" --apiserver-endpoint https://a.gr7.us-west-2.eks.amazonaws.com \
  --b64-cluster-ca Y2VydA== --kubelet-extra-args '--node-labels=team=a,tier=b'
