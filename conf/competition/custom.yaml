# Everything is inferred from the files in data_dir, and saved as competition.yaml with the run.
name: custom
