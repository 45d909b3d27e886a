"""Builds a wheel into dist/, for Linux or Windows on x86-64."""

import argparse
import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent

# Code for sm_80 also runs on sm_86 and sm_89, and that for sm_100 on sm_103. The driver compiles
# the PTX of sm_90 for any other later GPU.
GPUS = "75-real;80-real;90;100-real;120-real"

COMPILERS = ["gcc_impl_linux-64=12", "gxx_impl_linux-64=12", "sysroot_linux-64=2.28"]
# Later builds of lerc, which libtiff links, need a newer libstdc++ than manylinux_2_28 has.
FORMATS = [
    "libtiff>=4.7",
    "lerc=4.0.0=*_0",
    "libpng",
    "libjpeg-turbo",
    "expat",
    "zlib",
    "libdeflate",
]
LINKED = [
    "libtiff",
    "lerc",
    "libpng",
    "libjpeg-turbo",
    "libexpat",
    "libdeflate",
    "liblzma",
    "libwebp-base",
    "zstd",
]
OPTIONAL = "GZIP", "TIFF", "PNG", "JPEG", "FITS", "NIFTI", "HDF5"  # the formats' build options
OPENED = "libcfitsio.so.*", "libhdf5.so.*"  # on need, so that auditwheel cannot find them

# The DLLs that the tool needs on Windows, by conda-forge's package.
DLLS = {
    "libtiff": ["tiff"],
    "lerc": ["Lerc"],
    "libpng": ["libpng16"],
    "libjpeg-turbo": ["jpeg8"],
    "libexpat": ["libexpat"],
    "libdeflate": ["deflate"],
    "liblzma": ["liblzma"],
    "libzlib": ["zlib"],
    "zstd": ["zstd"],
    "vc14_runtime": ["msvcp140", "vcruntime140", "vcruntime140_1"],
}


def run(*command: object, **settings: str) -> None:
    subprocess.run(list(map(str, command)), check=True, env=os.environ | settings)


def from_conda(prefix: Path, platform: str, packages: list[str]) -> None:
    if not shutil.which("micromamba"):
        sys.exit("A wheel takes packages from conda-forge; install micromamba, then try again.")
    if not (prefix / "ready").exists():
        place = (
            "--root-prefix",
            prefix.with_name("conda"),
            "--prefix",
            prefix,
            "--platform",
            platform,
        )
        source = "--override-channels", "--channel", "conda-forge"
        run(
            "micromamba",
            "create",
            "--yes",
            "--quiet",
            *place,
            *source,
            *packages,
            CONDA_OVERRIDE_WIN="10",
        )
        (prefix / "ready").touch()


def empty(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def copy_conda_licences(prefix: Path, names: list[str], to: Path) -> None:
    records = [json.loads(path.read_bytes()) for path in prefix.glob("conda-meta/*.json")]
    folders = {record["name"]: Path(record["extracted_package_dir"]) for record in records}
    for name in names:
        shutil.copytree(folders[name] / "info/licenses", to / name)


def copy_cuda_licences(to: Path) -> None:
    """The runtime is linked in, and CUB is compiled in."""
    nvcc = shutil.which(os.environ.get("CUDACXX", "nvcc")) or shutil.which(
        "/usr/local/cuda/bin/nvcc"
    )
    if not nvcc:
        sys.exit("The wheel holds GPU code; install the CUDA toolkit 12.8 or later.")
    toolkit = Path(nvcc).resolve().parents[1]
    patterns = "EULA.txt", "**/nvidia_cuda_runtime*/**/L*.txt", "**/nvidia_cuda_cccl*/**/L*.txt"
    found = [path for pattern in patterns for path in toolkit.glob(pattern)]
    if not found:
        sys.exit(f"{toolkit} has no EULA.txt, which the wheel must carry.")
    (to / "cuda").mkdir()
    (to / "cuda/LICENSE").write_bytes(b"\n".join(path.read_bytes() for path in found))


def build(work: Path, defines: dict[str, object]) -> Path:
    settings = [f"-Ccmake.define.{name}={value}" for name, value in defines.items()]
    raw = empty(work / "raw")
    options = "--wheel", "--no-isolation", "--outdir", raw, f"-Cbuild-dir={work / 'build'}"
    run(sys.executable, "-m", "build", *options, *settings, ROOT)
    return next(raw.glob("*.whl"))


def build_libraries(work: Path, prefix: Path, toolchain: Path, *targets: str) -> None:
    os.environ["GRIDWAVE_PREFIX"] = str(prefix)
    places = "-S", HERE / "libraries", "-B", work / "libraries", f"-DCMAKE_INSTALL_PREFIX={prefix}"
    run("cmake", "-G", "Ninja", "--toolchain", toolchain, *places)
    run("cmake", "--build", work / "libraries", "--target", *targets)


def forget_search_paths(wheel: Path, folder: Path) -> None:
    """conda-forge's compiler makes all that it links search this build's own folder."""
    run(sys.executable, "-m", "wheel", "unpack", "--dest", folder, wheel)
    (top,) = folder.iterdir()
    run(
        "patchelf",
        "--force-rpath",
        "--set-rpath",
        "$ORIGIN",
        *top.glob("gridwave/*.so*"),
        top / "gridwave/gridwave",
    )
    run(sys.executable, "-m", "wheel", "pack", "--dest-dir", wheel.parent, top)


def linux(work: Path, gpus: str) -> None:
    prefix, toolchain = work / "prefix", HERE / "manylinux.cmake"
    from_conda(prefix, "linux-64", COMPILERS + FORMATS)
    build_libraries(work, prefix, toolchain, "all")

    bundle = empty(work / "bundle")
    shutil.copytree(prefix / "licences", bundle / "licences")
    copy_conda_licences(prefix, LINKED, bundle / "licences")
    copy_cuda_licences(bundle / "licences")
    for pattern in OPENED:  # the shortest name is the soname
        shutil.copy(min(prefix.glob(f"lib/{pattern}")), bundle)
    defines: dict[str, object] = {f"GRIDWAVE_{name}": "ON" for name in OPTIONAL}
    defines |= {"CMAKE_TOOLCHAIN_FILE": toolchain, "GRIDWAVE_BUNDLE": bundle}
    # auditwheel takes expat for a part of every system, but minimal ones lack it.
    defines |= {"CMAKE_CUDA_ARCHITECTURES": gpus, "EXPAT_LIBRARY": prefix / "lib/libexpat.a"}
    wheel = build(work, defines)
    forget_search_paths(wheel, empty(work / "unpacked"))
    tag = "--plat", "manylinux_2_28_x86_64", "--only-plat"
    repair = sys.executable, "-m", "auditwheel", "repair", *tag, "--wheel-dir", ROOT / "dist"
    run(*repair, "--ldpaths", prefix / "lib", wheel)


def windows(work: Path) -> None:
    python, formats, toolchain = work / "prefix", work / "formats", HERE / "windows.cmake"
    from_conda(python, "win-64", ["python=3.11"])
    from_conda(formats, "win-64", [*DLLS, "expat", "zlib"])
    prefix = formats / "Library"
    build_libraries(work, prefix, toolchain, "nifti_clib", "cfitsio")

    bundle = empty(work / "bundle")
    shutil.copytree(prefix / "licences", bundle / "licences")
    copy_conda_licences(formats, list(DLLS), bundle / "licences")
    for name in "mingw-w64-common", "gcc-mingw-w64-base":  # whose run-time code is linked in
        shutil.copy(f"/usr/share/doc/{name}/copyright", empty(bundle / "licences" / name))
    for name in "libcfitsio", *itertools.chain(*DLLS.values()):
        shutil.copy(prefix / f"bin/{name}.dll", bundle)
    defines: dict[str, object] = {f"GRIDWAVE_{name}": "ON" for name in OPTIONAL if name != "HDF5"}
    defines |= {"CMAKE_TOOLCHAIN_FILE": toolchain, "GRIDWAVE_BUNDLE": bundle}
    defines |= {"GRIDWAVE_WINDOWS_PYTHON": python}
    wheel = build(work, defines)
    run(sys.executable, "-m", "wheel", "tags", "--remove", "--platform-tag", "win_amd64", wheel)
    (wheel,) = wheel.parent.glob("*.whl")
    (ROOT / "dist").mkdir(exist_ok=True)
    test_under_wine(work, Path(shutil.copy(wheel, ROOT / "dist")))


def test_under_wine(work: Path, wheel: Path) -> None:
    """Installs the wheel beside what the tests need, in conda-forge's Python for Windows."""
    python, site = work / "prefix/python.exe", work / "prefix/Lib/site-packages"
    pip = sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", site
    target = "--platform", "win_amd64", "--python-version", "3.11", "--only-binary", ":all:"
    if not (site / "pytest").exists():  # pip reads markers for Linux, so it misses the last two
        run(*pip, *target, "-r", ROOT / "tests/requirements.txt", "colorama", "tzdata")
    run(*pip, *target, "--upgrade", "--no-deps", wheel)
    # Wine's own C library lacks functions that NumPy calls, and does not expand *.tif.
    shutil.copy(python.with_name("ucrtbase.dll"), site / "gridwave")
    wine = {
        "WINEPREFIX": str(work / "wine"),
        "WINEDLLOVERRIDES": "ucrtbase=n,b",
        "WINEDEBUG": "-all",
        "GRIDWAVE_TOOL": f"Z:{site}/gridwave/gridwave.exe",
        "PYTHONUTF8": "1",
    }
    os.chdir(ROOT)
    # Under Wine, Python starts only if its standard streams are pipes.
    # A Dask cluster can wait for ever for Wine's two clocks to agree.
    chosen = "tests/python tests/cli/test_portable.py --ignore tests/python/test_dask.py"
    tests = f': | wine "$0" -m pytest {chosen} 2>&1 | cat'
    run("bash", "-o", "pipefail", "-c", tests, python, PYTHONPATH="", **wine)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", choices=["linux", "windows"])
    parser.add_argument("folder", type=Path, help="for the work; a later run reuses it")
    parser.add_argument("--gpus", default=GPUS, help="as CMAKE_CUDA_ARCHITECTURES")
    arguments = parser.parse_args()
    work = arguments.folder.resolve()
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    if arguments.system == "linux":
        linux(work, arguments.gpus)
    else:
        windows(work)


if __name__ == "__main__":
    main()
