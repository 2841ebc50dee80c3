// Tables of the names of tracing kinds and of their operations. They need C++17.
//
//   auto names = rocprofiler::sdk::get_buffer_tracing_names();
//   std::string_view function = names.at(record->kind, record->operation);
#ifndef ROCPROF_RS_SDK_CXX_NAME_INFO_HPP
#define ROCPROF_RS_SDK_CXX_NAME_INFO_HPP

#include "../rocprofiler.h"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rocprofiler::sdk {
namespace utility {

// Holds the names of all kinds, indexed by kind. `Text` is std::string_view, std::string or
// const char *. Looking up a number beyond the last throws std::out_of_range.
template <typename Kind, typename Text = std::string_view> class name_info {
public:
	// Holds one kind's name, and its operations' names by number.
	struct value_type {
		Kind value{};
		Text name{};
		std::vector<Text> operations{};

		const Text &operator()() const { return name; }
		const Text &operator()(size_t operation) const { return operations.at(operation); }
		const Text &operator[](size_t operation) const { return operations.at(operation); }

		// Returns each operation's number with a pointer to its name.
		auto items() const
		{
			std::vector<std::pair<rocprofiler_tracing_operation_t, const Text *>> numbered;
			for (const Text &operation : operations)
				numbered.emplace_back(numbered.size(), &operation);
			return numbered;
		}
	};

	void emplace(Kind kind, const char *name) { entry(kind).name = name; }
	void emplace(Kind kind, rocprofiler_tracing_operation_t operation, const char *name)
	{
		grown_to(entry(kind).operations, operation) = name;
	}

	const Text &at(Kind kind) const { return kinds.at(kind).name; }
	const Text &at(Kind kind, rocprofiler_tracing_operation_t operation) const
	{
		return kinds.at(kind)[operation];
	}

	value_type &operator[](size_t kind) { return kinds.at(kind); }
	const value_type &operator[](size_t kind) const { return kinds.at(kind); }

	size_t size() const { return kinds.size(); }
	auto begin() { return kinds.begin(); }
	auto begin() const { return kinds.begin(); }
	auto end() { return kinds.end(); }
	auto end() const { return kinds.end(); }

	// Returns a pointer to each kind's names.
	auto items() const
	{
		std::vector<const value_type *> pointers;
		for (const value_type &kind : kinds)
			pointers.push_back(&kind);
		return pointers;
	}

private:
	template <typename Item> static Item &grown_to(std::vector<Item> &items, size_t index)
	{
		if (index >= items.size())
			items.resize(index + 1);
		return items.at(index);
	}

	value_type &entry(Kind kind)
	{
		value_type &found = grown_to(kinds, kind);
		found.value = kind;
		return found;
	}

	std::vector<value_type> kinds;
};

// Fills a table from the four C functions that callback tracing and buffer tracing each have.
template <typename Kind, typename Text, typename Kinds, typename KindName, typename Operations,
	  typename OperationName>
name_info<Kind, Text> query_names(Kinds iterate_kinds, KindName kind_name,
				  Operations iterate_operations, OperationName operation_name)
{
	using Numbers = std::vector<rocprofiler_tracing_operation_t>;
	auto add_kind = [](Kind kind, void *kinds) {
		static_cast<std::vector<Kind> *>(kinds)->push_back(kind);
		return 0;
	};
	auto add_operation = [](Kind, rocprofiler_tracing_operation_t operation, void *operations) {
		static_cast<Numbers *>(operations)->push_back(operation);
		return 0;
	};
	name_info<Kind, Text> table;
	std::vector<Kind> kinds;
	const char *name = nullptr;

	iterate_kinds(add_kind, &kinds);
	for (Kind kind : kinds) {
		if (kind_name(kind, &name, nullptr) == ROCPROFILER_STATUS_SUCCESS && name)
			table.emplace(kind, name);
		Numbers operations;
		iterate_operations(kind, add_operation, &operations);
		for (auto operation : operations)
			if (operation_name(kind, operation, &name, nullptr) == ROCPROFILER_STATUS_SUCCESS && name)
				table.emplace(kind, operation, name);
	}
	return table;
}

} // namespace utility

template <typename Text = std::string_view>
using callback_name_info_t = utility::name_info<rocprofiler_callback_tracing_kind_t, Text>;
template <typename Text = std::string_view>
using buffer_name_info_t = utility::name_info<rocprofiler_buffer_tracing_kind_t, Text>;
using callback_name_info = callback_name_info_t<>;
using buffer_name_info = buffer_name_info_t<>;

template <typename Text = std::string_view> callback_name_info_t<Text> get_callback_tracing_names()
{
	return utility::query_names<rocprofiler_callback_tracing_kind_t, Text>(
		rocprofiler_iterate_callback_tracing_kinds, rocprofiler_query_callback_tracing_kind_name,
		rocprofiler_iterate_callback_tracing_kind_operations,
		rocprofiler_query_callback_tracing_kind_operation_name);
}

template <typename Text = std::string_view> buffer_name_info_t<Text> get_buffer_tracing_names()
{
	return utility::query_names<rocprofiler_buffer_tracing_kind_t, Text>(
		rocprofiler_iterate_buffer_tracing_kinds, rocprofiler_query_buffer_tracing_kind_name,
		rocprofiler_iterate_buffer_tracing_kind_operations,
		rocprofiler_query_buffer_tracing_kind_operation_name);
}

} // namespace rocprofiler::sdk

#endif
