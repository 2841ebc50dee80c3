/* A library that calls back. Its builds have the same addresses, and a frame of FRAME_BYTES. */
const char variant[] = VARIANT;

void call(void (*function)(void))
{
	volatile char frame[FRAME_BYTES];

	frame[0] = 0;
	function();
	frame[1] = frame[0];
}
