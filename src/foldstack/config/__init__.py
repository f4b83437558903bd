"""The typed form of what users write in YAML and in overrides."""
