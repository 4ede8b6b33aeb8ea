project('bits', 'cpp')
python = import('python').find_installation(pure: false)
python.extension_module('bits', 'part0.cpp', 'part1.cpp', 'part2.cpp', 'module.cpp', install: true)
