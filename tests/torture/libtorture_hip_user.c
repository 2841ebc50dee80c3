/* A library that takes long to relocate, with many addresses of a HIP function in the pages that the
 * loader makes read-only afterwards. */
const char *hipApiName(unsigned);

const char *(*const functions[20000])(unsigned) = {[0 ... 19999] = hipApiName};

void call_hip(void) { (*(typeof(functions[0]) volatile *)functions)(1); }
