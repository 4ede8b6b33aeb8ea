#include <Python.h>

#include "table.h"

namespace {

PyObject* Count(PyObject*, PyObject* argument) {
  const unsigned char* const parts[] = {kPart0, kPart1, kPart2};
  const unsigned long number = PyLong_AsUnsignedLong(argument);
  if (number >= 3 * kPartSize) return PyErr_Format(PyExc_ValueError, "not in the table");
  return PyLong_FromLong(parts[number / kPartSize][number % kPartSize]);
}

PyMethodDef methods[] = {{"count", Count, METH_O, nullptr}, {}};
PyModuleDef definition = {PyModuleDef_HEAD_INIT, "bits", nullptr, 0, methods};

}  // namespace

PyMODINIT_FUNC PyInit_bits() { return PyModule_Create(&definition); }
