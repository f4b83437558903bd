scheme: bootstrap
