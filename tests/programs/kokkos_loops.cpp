// Runs each kind of Kokkos loop in a region, and uses a section twice, a fence and an event.
#include <Kokkos_Core.hpp>
#include <Kokkos_Profiling_ProfileSection.hpp>

#include <cstdio>

int main(int argc, char **argv)
{
	Kokkos::ScopeGuard kokkos(argc, argv);
	Kokkos::Profiling::ProfilingSection section("section");
	int total = 0;

	Kokkos::Profiling::pushRegion("region");
	Kokkos::parallel_for("for", 10, [](int) {});
	Kokkos::parallel_reduce("reduce", 10, [](int i, int &sum) { sum += i; }, total);
	Kokkos::parallel_scan("scan", 10, [](int i, int &sum, bool) { sum += i; });
	Kokkos::Profiling::popRegion();
	for (int i = 0; i < 2; i++) {
		section.start();
		section.stop();
	}
	Kokkos::Profiling::markEvent("event");

	// This version of Kokkos does not report its own fences yet.
	uint64_t fence = 0;
	Kokkos::Tools::beginFence("fence", 0, &fence);
	Kokkos::Tools::endFence(fence);
	printf("%d\n", total);
}
