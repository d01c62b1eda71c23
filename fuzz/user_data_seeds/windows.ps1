<powershell>
[string]$EKSBootstrapScriptFile = "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1"
& $EKSBootstrapScriptFile -EKSClusterName "shop" -APIServerEndpoint "https://a.example" -Base64ClusterCA "Y2VydA=="
</powershell>
