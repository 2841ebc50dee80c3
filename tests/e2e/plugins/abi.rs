//! Our header, our Rust types and our exports, against the facts of the ABI.

use crate::harness::*;
use serde_json::Value;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::process::Command;

fn facts(part: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(repository().join("crates/sdk-sys/facts.json")).unwrap();
    serde_json::from_str::<Value>(&text).unwrap()[part].as_array().unwrap().clone()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn is_the_sdks(name: &str) -> bool {
    name.starts_with("rocprofiler_") || name.starts_with("roctx")
}

fn records() -> impl Iterator<Item = (String, Value)> {
    let named =
        |record: Value| (text(record.get("struct").unwrap_or(&record["union"])).to_owned(), record);
    facts("records").into_iter().map(named).filter(|(name, _)| is_the_sdks(name))
}

fn enumerators() -> impl Iterator<Item = Value> {
    facts("enums").into_iter().filter(|row| is_the_sdks(text(&row["enum"])))
}

fn bytes_of(class: &str) -> u64 {
    match class.strip_prefix('[').and_then(|array| array.trim_end_matches(']').split_once(';')) {
        Some((item, count)) => bytes_of(item) * count.parse::<u64>().unwrap(),
        None if class == "ptr" => 8,
        None if class == "bool" => 1,
        None => class
            .strip_prefix("rec")
            .map_or_else(|| class[1..].parse::<u64>().unwrap() / 8, |size| size.parse().unwrap()),
    }
}

/// Builds a program of checks, and runs it.
fn compile_and_run(compiler: &[&str], file: &str, source: &str) {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join(file), source).unwrap();
    let mut compile = Command::new(compiler[0]);
    let (status, _, errors) =
        execute(compile.args(&compiler[1..]).args([file, "-o", "checks"]).current_dir(&directory));
    assert!(status.success(), "{}", &errors[..errors.len().min(5000)]);
    let (status, failures, _) = execute(&mut Command::new(directory.path().join("checks")));
    assert!(status.success() && failures.is_empty(), "{failures}");
}

const C_PRELUDE: &str = r#"
#include <rocprofiler-sdk/registration.h>
#include <rocprofiler-sdk/buffer_tracing.h>
#include <rocprofiler-sdk/fwd.h>
#include <stdio.h>
#include <string.h>
#define CHECK(holds) if (!(holds)) puts(#holds);
#define FIELD(type, field, offset, size) CHECK(offsetof(type, field) == offset && sizeof(((type *)0)->field) == size)
#define BITS(type, field, first, width) { \
    static type value; volatile uint64_t ones = ~(uint64_t)0; size_t bit; \
    value.field = ones; \
    for (bit = 0; bit < 8 * sizeof value; bit++) \
        CHECK((((unsigned char *)&value)[bit / 8] >> bit % 8 & 1) == (bit - first < width)) }
int main(void) {
"#;

#[test]
fn the_header_has_every_size_offset_and_value_as_c99_and_as_cxx() {
    let mut source = C_PRELUDE.to_owned();
    let check_fields = |source: &mut String, name: &str, member: &str, fields: &Value| {
        for field in fields.as_array().into_iter().flatten() {
            let path = format!("{member}{}", text(&field[0]));
            match field.get(4) {
                Some(place) => {
                    writeln!(source, "BITS({name}, {path}, {}, {})", place["bit"], place["bits"])
                }
                None => writeln!(
                    source,
                    "FIELD({name}, {path}, {}, {})",
                    field[1],
                    bytes_of(text(&field[3]))
                ),
            }
            .unwrap();
        }
    };
    for (name, record) in records() {
        writeln!(
            source,
            "CHECK(sizeof({name}) == {} && __alignof__({name}) == {})",
            record["size"], record["align"]
        )
        .unwrap();
        check_fields(&mut source, &name, "", &record["fields"]);
    }
    for member in facts("args") {
        let (union, name) = (text(&member["args"]), text(&member["op"]));
        writeln!(source, "FIELD({union}, {name}, 0, {})", member["size"]).unwrap();
        check_fields(&mut source, union, &format!("{name}."), &member["fields"]);
    }
    for row in enumerators() {
        writeln!(
            source,
            "CHECK((long){} == {} && sizeof({}) == 4)",
            text(&row["name"]),
            row["value"],
            text(&row["enum"])
        )
        .unwrap();
    }
    for row in facts("typedefs").iter().filter(|row| is_the_sdks(text(&row["typedef"]))) {
        writeln!(
            source,
            "CHECK(sizeof({}) == {})",
            text(&row["typedef"]),
            bytes_of(text(&row["abi"]))
        )
        .unwrap();
    }
    assert!(source.lines().count() > 5000);
    source.push_str("return 0; }\n");

    let include = format!("-I{}", built("prefix/include").display());
    for compiler in
        [["gcc", "-std=c99", "-DROCPROF_RS_NO_HSA_HEADER"], ["g++", "-std=c++11", "-xc++"]]
    {
        let strict = ["-pedantic", "-Wall", "-Wextra", "-Werror", &include];
        compile_and_run(&[&compiler[..], &strict].concat(), "checks.c", &source);
    }
}

#[test]
fn the_rust_types_have_every_size_offset_and_value() {
    let bindings =
        std::fs::read_to_string(repository().join("crates/sdk-sys/src/bindings.rs")).unwrap();
    let mut checks = Vec::new();
    for (name, record) in records() {
        let Some((_, body)) = ["struct", "union"]
            .iter()
            .find_map(|keyword| bindings.split_once(&format!("pub {keyword} {name} {{")))
        else {
            continue;
        };
        checks.push(format!("size_of::<{name}>() == {}", record["size"]));
        for field in record["fields"].as_array().into_iter().flatten() {
            let member =
                text(&field[0]).replace("type", if field[0] == "type" { "type_" } else { "type" });
            if body.split("\n}").next().unwrap().contains(&format!("pub {member}:")) {
                checks.push(format!("core::mem::offset_of!({name}, {member}) == {}", field[1]));
            }
        }
    }
    let is_bound = |row: &Value| bindings.contains(&format!("pub const {}:", text(&row["name"])));
    checks.extend(
        enumerators()
            .filter(is_bound)
            .map(|row| format!("{} as i64 == {}", text(&row["name"]), row["value"])),
    );
    assert!(checks.len() > 1000, "{}", checks.len());
    let checks: String =
        checks.iter().map(|check| format!("const _: () = assert!({check});\n")).collect();
    compile_and_run(
        &["rustc", "--edition=2024", "-Awarnings"],
        "checks.rs",
        &format!("{bindings}{checks}fn main() {{}}"),
    );
}

/// The functions of the ABI that its library has.
fn functions() -> BTreeSet<String> {
    let is_defined = |function: &Value| {
        function["linkage"] != "client"
            && function["fn"] != "rocprofiler_record_header_compute_hash"
    };
    let mut names: BTreeSet<String> = facts("functions")
        .iter()
        .filter(|function| is_defined(function))
        .map(|function| text(&function["fn"]).to_owned())
        .collect();
    names.insert("rocprofiler_destroy_context".into());
    names
}

fn exports(library: &str) -> BTreeSet<String> {
    let mut nm = Command::new("nm");
    let (status, symbols, errors) =
        execute(nm.args(["--dynamic", "--defined-only", "--just-symbols"]).arg(built(library)));
    assert!(status.success(), "{errors}");
    symbols.lines().map(String::from).collect()
}

#[test]
fn the_libraries_export_every_function_and_nothing_stray() {
    let functions = functions();
    let mut linkable = exports("prefix/lib/librocprofiler-sdk.so.1");
    linkable.retain(|name| !name.contains("ROCTX_4.1"));
    let of_roctx = exports("prefix/lib/librocprofiler-sdk-roctx.so.1");
    assert!(linkable.is_disjoint(&of_roctx) && of_roctx.iter().all(|it| it.starts_with("roctx")));
    assert_eq!(&linkable | &of_roctx, functions);
    let twins = functions.iter().map(|name| format!("rocprof_rs_own_{name}"));
    let for_runtimes =
        ["HSA_AMD_TOOL_PRIORITY", "OnLoad", "OnUnload", "__gmon_start__", "__tgt_register_lib"];
    let twins = twins.chain(["_exit", "_Exit"].map(String::from));
    let others = twins.chain(for_runtimes.map(String::from)).chain(crate::annotations::exports());
    let overrides = ["mlockall", "__asan_default_options"].map(String::from);
    let expected = functions.iter().cloned().chain(others).chain(overrides).collect();
    let found = exports("prefix/lib/librocprof_rs.so");
    assert_eq!(found.symmetric_difference(&expected).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_manual_gives_the_state_of_every_function() {
    let manual = std::fs::read_to_string(repository().join("docs/compatibility.md")).unwrap();
    let names = functions()
        .into_iter()
        .filter_map(|name| Some(format!("`{}`", name.strip_prefix("rocprofiler_")?)));
    assert_eq!(names.filter(|name| !manual.contains(name)).collect::<Vec<_>>(), [""; 0]);
}
