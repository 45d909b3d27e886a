# The file formats' libraries that a wheel cannot take from conda-forge: it has no nifti_clib, and its
# cfitsio and HDF5 bring libcurl, OpenSSL and Kerberos. The sources are Debian's unpatched copies.
cmake_minimum_required(VERSION 3.22...3.24)
project(gridwave_libraries NONE)
include(ExternalProject)

function(add_library_from name archive sha256 licence)
  set(prefix ${CMAKE_INSTALL_PREFIX})
  ExternalProject_Add(${name}
    URL http://deb.debian.org/debian/pool/main/${archive} URL_HASH SHA256=${sha256}
    DOWNLOAD_NAME ${name}.tar.gz DOWNLOAD_NO_PROGRESS ON
    CMAKE_ARGS --toolchain ${CMAKE_TOOLCHAIN_FILE} -DCMAKE_INSTALL_PREFIX=${prefix}
               -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_BUILD_TYPE=Release -DBUILD_TESTING=OFF
               -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DCMAKE_POLICY_VERSION_MINIMUM=3.5 ${ARGN}
    INSTALL_COMMAND ${CMAKE_COMMAND} --install . --strip
    COMMAND ${CMAKE_COMMAND} -E copy <SOURCE_DIR>/${licence} ${prefix}/licences/${name}/LICENSE
    LOG_CONFIGURE ON LOG_BUILD ON LOG_INSTALL ON LOG_OUTPUT_ON_FAILURE ON)
endfunction()

add_library_from(nifti_clib n/nifticlib/nifticlib_3.0.1.orig.tar.gz
  868b611b5f8a3a73809436c9072db50db4975615905f0bd5fb7b1432e6d24b37 LICENSE
  -DNIFTI_BUILD_APPLICATIONS=OFF -DUSE_NIFTICDF_CODE=OFF -DNIFTI_INSTALL_NO_DOCS=ON)
add_library_from(cfitsio c/cfitsio/cfitsio_4.6.2.orig.tar.gz
  66fd078cc0bea896b0d44b120d46d6805421a5361d3a5ad84d9f397b1b5de2cb licenses/License.txt
  -DUSE_CURL=OFF -DTESTS=OFF -DUTILS=OFF)
add_library_from(hdf5 h/hdf5/hdf5_1.14.5%2brepack.orig.tar.gz
  71cdb04c151ef4e8a7f88907adfc4f3b75afd44e96fbd55775e1c9d7c4e7c112 COPYING
  -DBUILD_STATIC_LIBS=OFF -DHDF5_BUILD_TOOLS=OFF -DHDF5_BUILD_UTILS=OFF -DHDF5_BUILD_EXAMPLES=OFF
  -DHDF5_BUILD_HL_LIB=OFF -DHDF5_ENABLE_SZIP_SUPPORT=OFF -DHDF5_ENABLE_Z_LIB_SUPPORT=ON)
