scheme: stratified_group
