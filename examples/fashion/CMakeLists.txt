# cmake -S examples/fashion -B build/cmake -DNNC=$PWD/build/nnc && cmake --build build/cmake
cmake_minimum_required(VERSION 3.20)
project(fashion C)

find_program(NNC nnc REQUIRED)
set(NNC_TARGET native CACHE STRING "nnc's --target; set it when cross-compiling")

set(model ${CMAKE_CURRENT_SOURCE_DIR}/model.json)
set(stem ${CMAKE_CURRENT_BINARY_DIR}/fashion)
# The depfile names the model's side files too, so new weights rebuild the program.
add_custom_command(
    OUTPUT ${stem}.o ${stem}.h
    COMMAND ${NNC} ${model} --name=fashion --target=${NNC_TARGET} -o ${stem}.o --depfile=${stem}.d
    DEPENDS ${model}
    DEPFILE ${stem}.d
    VERBATIM)

add_executable(classify classify.c ${stem}.o ${stem}.h)
target_include_directories(classify PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(classify PRIVATE m)
