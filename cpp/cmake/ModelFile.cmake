# Finds what bayesmf::model_file needs, here and where it is installed, as the target
# bayesmf::zip_and_json. Debian's CMake package of libzip works only if its programs are installed.
find_path(BAYESMF_ZIP_INCLUDE_DIR zip.h)
find_library(BAYESMF_ZIP_LIBRARY zip)
find_path(BAYESMF_JSON_INCLUDE_DIR json/json.h PATH_SUFFIXES jsoncpp)
find_library(BAYESMF_JSON_LIBRARY jsoncpp)
if(BAYESMF_ZIP_LIBRARY AND BAYESMF_JSON_LIBRARY AND NOT TARGET bayesmf::zip_and_json)
  add_library(bayesmf::zip_and_json INTERFACE IMPORTED)
  target_link_libraries(bayesmf::zip_and_json INTERFACE ${BAYESMF_ZIP_LIBRARY} ${BAYESMF_JSON_LIBRARY})
endif()
