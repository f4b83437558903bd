scheme: stratified
