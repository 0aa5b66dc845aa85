/* What libdts.so exports. exports_test.py compares the result with the public headers.
   The names are mangled, since a demangled one may begin with a public return type. */
DTS_1 {
  global:
    dts_*;

    _ZN3dts7Address*;       _ZNK3dts7Address*;
    _ZN3dts5Batch[CD]*;     _ZN3dts5BatchaS*;
    _ZN3dts5Batch[0-9][a-z]*;  _ZNK3dts5Batch*;
    _ZN3dts6Config*;        _ZNK3dts6Config*;
    _ZN3dts10Connection*;   _ZNK3dts10Connection*;
    _ZN3dts7Context*;       _ZNK3dts7Context*;
    _ZN3dts6Engine*;        _ZNK3dts6Engine*;
    _ZN3dts11Interrupter*;  _ZNK3dts11Interrupter*;
    _ZN3dts8Listener*;      _ZNK3dts8Listener*;
    _ZN3dts6Region*;        _ZNK3dts6Region*;
    _ZN3dts11RemoteSlice*;  _ZNK3dts11RemoteSlice*;
    _ZN3dts6Worker*;        _ZNK3dts6Worker*;

    _ZN3dts9Callbacks5abort*;
    _ZN3dts9Callbacks6accept*;
    _ZN3dts9Callbacks5adopt*;
    _ZN3dts9Callbacks5close*;
    _ZN3dts9Callbacks7connect*;
    _ZN3dts9Callbacks6engine*;
    _ZN3dts9Callbacks8put_back*;
    _ZN3dts9Callbacks7receive*;
    _ZN3dts9Callbacks7release*;
    _ZN3dts9Callbacks6submit*;

    _ZN3dts16error_from_errno*;
    _ZN3dts17generate_key_file*;
    _ZN3dts10set_logger*;
    _ZN3dts9to_string*;

    /* One type, on whichever side it is thrown. */
    _ZT[ISV]N3dts9ExceptionE;

  local:
    *;
};
