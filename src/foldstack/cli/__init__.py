"""The command line: it turns arguments and YAML files into one configuration, through Hydra."""
