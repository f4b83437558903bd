"""The machine: threads, memory, the terminal, the disk and their failures."""
