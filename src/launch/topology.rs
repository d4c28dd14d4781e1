//! The files in which the KFD driver describes a machine, as under /sys/class/kfd/kfd/topology.
//!
//! Node 0 is the CPU, and each further node is a GPU with a PCIe link to it.

use std::fmt::Display;
use std::fs;
use std::io;
use std::path::Path;

use crate::gpu::Gfx;
use crate::sdk;

/// These three must equal those of `native/mock_gpu/mock.h`.
const FIRST_GPU_ID: u64 = 1000;
const GPU_MEMORY: u64 = 32 << 30;
pub const MAX_GPUS: usize = 64;

const AMD: u64 = 0x1002;
/// No GPU has this PCI id. ROCr would take the id of a real one over `gfx_target_version`.
const DEVICE_ID: u64 = 0xfff0;
const FIRST_RENDER_NODE: u64 = 128;
/// Bits of `capability`.
const DOORBELL_TYPE_2: u64 = 2 << 12;
const SRAM_ECC: u64 = 1 << 26;
const PCI_EXPRESS: u64 = 2;
/// A cache's `type` is "data", with one of these.
const CPU_CACHE: u64 = 1 | 4;
const GPU_CACHE: u64 = 1 | 8;

fn write(path: &Path, text: impl Display) -> io::Result<()> {
    fs::create_dir_all(path.with_file_name(""))?;
    fs::write(path, format!("{text}\n"))
}

fn write_table(path: &Path, table: &[(&str, u64)]) -> io::Result<()> {
    let lines = table.iter().map(|(key, value)| format!("{key} {value}"));
    write(path, Vec::from_iter(lines).join("\n"))
}

fn gpu_properties(name: Gfx, index: u64) -> Vec<(&'static str, u64)> {
    let [major, minor, stepping] = name.version();
    // From gfx10 on, a compute unit has two SIMDs of 32 lanes in place of four of 64.
    let (simds, lanes, waves) = if major < 10 { (4, 64, 8) } else { (2, 32, 16) };
    let compute_units = sdk::device().compute_units(&name);
    vec![
        ("gfx_target_version", major * 10000 + minor * 100 + stepping),
        ("vendor_id", AMD),
        ("device_id", DEVICE_ID),
        ("unique_id", FIRST_GPU_ID + index),
        ("domain", 0),
        ("location_id", (index + 1) << 8),
        ("drm_render_minor", FIRST_RENDER_NODE + index),
        (
            "capability",
            DOORBELL_TYPE_2 | if major == 9 { SRAM_ECC } else { 0 },
        ),
        ("cpu_cores_count", 0),
        ("simd_count", compute_units * simds),
        ("simd_per_cu", simds),
        ("wave_front_size", lanes),
        ("max_waves_per_simd", waves),
        ("array_count", 2),
        ("simd_arrays_per_engine", 1),
        ("cu_per_simd_array", compute_units / 2),
        ("num_xcc", 1),
        ("lds_size_in_kb", 64),
        ("max_slots_scratch_cu", 32),
        ("num_cp_queues", 24),
        ("num_sdma_engines", 0),
        ("fw_version", 200),
        ("max_engine_clk_fcompute", 1700),
    ]
}

/// Writes node `number`, which is the CPU if `gpu_id` is 0. `peers` are the nodes that it has links to.
fn write_node(
    top: &Path,
    number: u64,
    gpu_id: u64,
    mut properties: Vec<(&str, u64)>,
    peers: &[u64],
) -> io::Result<()> {
    let (node, is_gpu) = (top.join(format!("nodes/{number}")), gpu_id != 0);
    properties.extend([
        ("mem_banks_count", 1),
        // ROCr asserts that each node has a cache.
        ("caches_count", 1),
        ("io_links_count", peers.len() as u64),
        ("p2p_links_count", 0),
    ]);
    write_table(&node.join("properties"), &properties)?;
    write(&node.join("gpu_id"), gpu_id)?;
    write(&node.join("name"), "")?;
    let memory = [
        ("heap_type", u64::from(is_gpu)),
        ("size_in_bytes", GPU_MEMORY),
        ("flags", 0),
        ("width", 64),
        ("mem_clk_max", 1600),
    ];
    write_table(&node.join("mem_banks/0/properties"), &memory)?;
    let cache = [
        ("processor_id_low", 0),
        ("level", 1),
        ("size", 16),
        ("cache_line_size", 64),
        ("type", if is_gpu { GPU_CACHE } else { CPU_CACHE }),
        ("sibling_map", 1),
    ];
    write_table(&node.join("caches/0/properties"), &cache)?;
    for (index, peer) in peers.iter().enumerate() {
        let link = [
            ("type", PCI_EXPRESS),
            ("node_from", number),
            ("node_to", *peer),
            ("weight", 20),
            ("min_bandwidth", 0),
            ("max_bandwidth", 0),
            ("flags", 1),
        ];
        write_table(&node.join(format!("io_links/{index}/properties")), &link)?;
    }
    Ok(())
}

pub fn write_all(top: &Path, gpus: &[Gfx]) -> io::Result<()> {
    write(&top.join("generation_id"), 1)?;
    let system = [("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)];
    write_table(&top.join("system_properties"), &system)?;
    let cpu = vec![
        ("cpu_cores_count", 1),
        ("simd_count", 0),
        ("vendor_id", 0),
        ("unique_id", 0),
        ("domain", 0),
        ("location_id", 0),
        ("max_engine_clk_ccompute", 2000),
    ];
    write_node(top, 0, 0, cpu, &Vec::from_iter(1..=gpus.len() as u64))?;
    for (name, index) in gpus.iter().zip(0..) {
        let properties = gpu_properties(*name, index);
        write_node(top, index + 1, FIRST_GPU_ID + index, properties, &[0])?;
    }
    Ok(())
}
