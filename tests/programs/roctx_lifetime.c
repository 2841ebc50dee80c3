/* All its markers are in libroctx_lifetime.c. */
int linked(void);

int main(void) { return linked(); }
