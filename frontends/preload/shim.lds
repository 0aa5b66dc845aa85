/* The wrappers are the only C names with default visibility. */
{ local: _Z*; _end; _edata; __bss_start; };
