scheme: group
