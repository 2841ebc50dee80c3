/*
 * Lets a program say what the record of each of its MPI calls must have. Rank R writes the file
 * expected.R, with a line for each call: the record's name, and then pairs of FIELD=VALUE.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE *expected;
static int rank;

#define REQUIRE(condition) \
	((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

/* Writes the line for a call. The arguments after the call are those of printf. */
#define EXPECT(call, ...) \
	(fprintf(expected, "%.*s ", (int)strcspn(#call, "("), #call), fprintf(expected, " " __VA_ARGS__), \
	 fputc('\n', expected))

/* Makes a call that must succeed. */
#define CALL(call, ...) (REQUIRE(call == MPI_SUCCESS), EXPECT(call, __VA_ARGS__))

static void initialize(void)
{
	char name[32];

	REQUIRE(MPI_Init(NULL, NULL) == MPI_SUCCESS);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	snprintf(name, sizeof name, "expected.%d", rank);
	REQUIRE(expected = fopen(name, "w"));
	EXPECT(MPI_Init());
}
