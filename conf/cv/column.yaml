scheme: column
