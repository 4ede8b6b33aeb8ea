"""Builds the operators of misc/gpu, which the test copies here. It knows nothing of Headroom."""

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    ext_modules=[CUDAExtension("kernels", ["operators.cpp", "scan.cu", "sort.cu"])],
    py_modules=[],
    cmdclass={"build_ext": BuildExtension.with_options(no_python_abi_suffix=True)},
)
