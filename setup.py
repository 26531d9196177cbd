"""Builds the compiled kernels. The metadata is in pyproject.toml."""

import os
import tempfile
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

# The first two let square roots and selections vectorise. Unlike -ffast-math, they keep NaN.
COMPILE_FLAGS = ["-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast", "-O3", "-g0"]
OPENMP_PROBE = "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n"


class BuildKernels(build_ext):
    """Uses OpenMP if the compiler has it, and builds a serial library if not."""

    def build_extensions(self) -> None:
        if self.has_openmp():
            (parallel,) = (e for e in self.extensions if e.name.endswith(".parallel"))
            parallel.extra_compile_args.append("-fopenmp")
            parallel.extra_link_args.append("-fopenmp")
        else:
            self.warn("the compiler has no OpenMP, so every search will run on one thread")
        self.parallel = os.cpu_count()
        super().build_extensions()

    def has_openmp(self) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(OPENMP_PROBE)
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=["-fopenmp"])
                library = str(source.with_suffix(".so"))
                self.compiler.link_shared_object(objects, library, extra_postargs=["-fopenmp"])
            except (CompileError, LinkError):
                return False
        return True


def csrc(pattern: str) -> list[str]:
    return sorted(map(str, Path("csrc").rglob(pattern)))


def kernel(source: Path) -> Extension:
    # One module links csrc/, so that there is one choice of instruction set.
    c_sources = csrc("*.c") if source.stem == "native" else []
    return Extension(
        ".".join(source.with_suffix("").parts[1:]),
        [str(source), *c_sources],
        depends=csrc("*.h") if c_sources else list(map(str, Path("csrc").glob("*.h"))),
        include_dirs=["csrc", numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=list(COMPILE_FLAGS),
    )


setup(
    cmdclass={"build_ext": BuildKernels},
    ext_modules=cythonize(
        [kernel(source) for source in sorted(Path("src/simcalib/_kernels").rglob("*.pyx"))],
        build_dir="build/cython",
        include_path=["src"],
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
            "freethreading_compatible": True,
        },
    ),
)
