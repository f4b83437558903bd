defaults: [linear, _self_]
name: logistic
