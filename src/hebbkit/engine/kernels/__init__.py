"""The kernels: exact ways to compute each sample's nets and to apply its step.

They share `step`, which turns nets into gains and shrinks. All are plain Python, and each is
compiled for one `KernelSpec`. `base` has the `Kernel` protocol and the values that it exchanges.
"""
