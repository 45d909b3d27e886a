# A toolchain file for macOS on arm64, with zig, which brings that system's C headers.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_C_COMPILER zig cc -target aarch64-macos)
set(CMAKE_C_ARCHIVE_CREATE "zig ar qc <TARGET> <OBJECTS>")
set(CMAKE_C_ARCHIVE_FINISH "zig ranlib <TARGET>")
set(CMAKE_INSTALL_NAME_TOOL true CACHE FILEPATH "Not needed until the library is installed")
set(GRIDWAVE_CUDA OFF CACHE BOOL "There is no CUDA for macOS")
