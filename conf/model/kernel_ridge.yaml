name: kernel_ridge
_target_: foldstack.learners.kernel_ridge.KernelRidge
params: {}
