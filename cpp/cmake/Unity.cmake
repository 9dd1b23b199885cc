# Most sources are short, and spend their time on the same headers and templates. So those of a folder
# are compiled together, in a third of the time. -DCMAKE_UNITY_BUILD=OFF suits editing better.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()

# What the anonymous namespaces of a source declare, and a few more words.
function(bayesmf_private_names source result)
  file(READ ${source} text)
  string(REGEX MATCH "\nnamespace {\n.*\n}  // namespace\n" text "${text}")
  string(REGEX REPLACE "[][;]" "(" text "${text}")  # these would upset a list
  string(REGEX REPLACE "\n([ /]|namespace|template|TEST_CASE)[^\n]*" "" text "${text}")
  string(REGEX MATCHALL "[A-Za-z0-9_]+(\\(| [=:{])" names "${text}")
  list(TRANSFORM names REPLACE "[ (].*" "")
  list(REMOVE_ITEM names const override)
  set(${result} ${names} PARENT_SCOPE)
endfunction()

# Each source joins the first group of its folder that has room, and none of its private names.
function(bayesmf_group_sources target)
  set(most_in_group 12)  # so that several cores have work
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${source})
    string(REGEX REPLACE "^(cpp/src/|cpp/)?([a-z_]+)/.*" "\\2" folder ${folder})
    bayesmf_private_names(${source} names)
    foreach(number RANGE 1 99)
      set(group ${folder}_${number})
      set(free ${names})
      list(REMOVE_ITEM free "" ${names_in_${group}})
      list(LENGTH sources_in_${group} size)
      if("${free}" STREQUAL "${names}" AND size LESS most_in_group)
        break()
      endif()
    endforeach()
    list(APPEND names_in_${group} ${names})
    list(APPEND sources_in_${group} ${source})
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
