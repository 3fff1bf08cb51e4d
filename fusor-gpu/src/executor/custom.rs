//! Writes the signature round a user's kernel.

use std::sync::Arc;

use fusor_core::ir::info::DeviceInfo;
use fusor_core::ir::{BINDING_ALIGNMENT, CustomKernel, Grid, RegisterType};
use fusor_core::{DType, Result, error};

use crate::{
    BufferSlot, Capabilities, Dialect, ENTRY_POINT, GpuWork, KernelSource, KernelSpec, LaunchList, Parameters,
};

/// What a thread of a user's kernel is taken to cost: a loop of some thousand steps. That keeps long
/// kernels out of each other's submissions.
const THREAD_WORK: GpuWork = GpuWork(1 << 18);

/// One dispatch of `kernel`, if the device's limits allow it.
pub(super) fn launch_list(
    kernel: &Arc<CustomKernel>,
    grid: Grid,
    capabilities: &Capabilities,
    info: &DeviceInfo,
) -> Result<LaunchList> {
    let has_wide_integers =
        kernel.buffers.iter().any(|buffer| matches!(buffer.dtype, DType::I64 | DType::U64))
            || kernel.scalars.iter().any(|(_, ty)| matches!(ty, RegisterType::I64 | RegisterType::U64));
    if has_wide_integers && !capabilities.int64 {
        let (kernel, device) = (&kernel.name, &info.name);
        let reason =
            format!("{kernel:?} takes an i64 or u64, which kernels on {device} lack; cast to 32 bits");
        return Err(error::invalid("kernel", reason));
    }
    let within = |size: u128, limit: u128, unit| {
        if size <= limit { Ok(()) } else { Err(error::too_large("kernel", size, limit, unit)) }
    };
    let threads = grid.threads.into_iter().map(u128::from).product();
    within(
        threads,
        info.max_workgroup_size.unwrap_or(capabilities.max_threads).into(),
        "threads in a workgroup",
    )?;
    for (axis, limit) in info.max_workgroup_dims.into_iter().flatten().enumerate() {
        within(grid.threads[axis].into(), limit.into(), "threads along an axis of a workgroup")?;
    }
    for (groups, limit) in grid.groups.into_iter().zip(capabilities.max_groups) {
        within(groups.into(), limit.into(), "workgroups along an axis")?;
    }
    within(kernel.buffers.len() as u128, capabilities.max_buffers as u128, "arrays")?;

    let wrapped = Wrapped { kernel: kernel.clone(), threads: grid.threads };
    let bytes = wrapped.parameter_bytes(capabilities.dialect);
    within(bytes as u128, capabilities.max_parameter_bytes as u128, "bytes of scalars")?;
    // Every scalar takes eight bytes, which spares the dialects' rules of alignment.
    let mut parameters = Parameters::empty();
    (0..kernel.scalars.len()).for_each(|scalar| parameters.push_scalar(RegisterType::U64, scalar));
    let buffers: Vec<_> = (0..kernel.buffers.len()).map(BufferSlot::Task).collect();
    let mut launches = LaunchList::default();
    launches.add(&kernel.name, wrapped, grid.groups, &buffers, parameters);
    let dispatch = launches.weigh_groups(THREAD_WORK * threads as usize);
    // Its source reads the grid's own numbers, so it cannot be cut.
    dispatch.together = dispatch.group_count();
    Ok(launches)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Wrapped {
    kernel: Arc<CustomKernel>,
    threads: [u32; 3],
}

impl KernelSpec for Wrapped {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        let parameter_bytes = self.parameter_bytes(capabilities.dialect);
        let immediate = parameter_bytes <= capabilities.max_immediate_bytes;
        let lines = match capabilities.dialect {
            Dialect::Wgsl => self.wgsl(capabilities, immediate),
            Dialect::OpenCl | Dialect::Cuda => self.c(capabilities),
        };
        KernelSource {
            resident_groups: None,
            text: format!("{}\n{}\n}}\n", lines.join("\n"), self.kernel.body),
            threads: self.threads.iter().product(),
            written: self.kernel.buffers.iter().map(|buffer| buffer.written).collect(),
            parameter_bytes,
            immediate,
        }
    }
}

impl Wrapped {
    fn offset_words(&self, dialect: Dialect) -> usize {
        if dialect == Dialect::OpenCl { self.kernel.buffers.len().next_multiple_of(2) } else { 0 }
    }

    fn parameter_bytes(&self, dialect: Dialect) -> usize {
        self.kernel.scalars.len().max(1) * 8 + self.offset_words(dialect) * 4
    }

    /// The parameter block's fields, by name and type.
    fn fields(&self, dialect: Dialect) -> Vec<(String, &'static str)> {
        let word = element(DType::U32, dialect);
        let mut fields = Vec::new();
        let types = self.kernel.scalars.iter().map(|&(_, ty)| ty);
        for (position, ty) in
            types.chain(self.kernel.scalars.is_empty().then_some(RegisterType::U32)).enumerate()
        {
            fields.push((format!("scalar{position}"), scalar(ty, dialect)));
            fields.extend((ty.size() == 4).then(|| (format!("padding{position}"), word)));
        }
        fields.extend((0..self.offset_words(dialect)).map(|position| (format!("offset{position}"), word)));
        fields
    }

    fn wgsl(&self, capabilities: &Capabilities, immediate: bool) -> Vec<String> {
        let (kernel, dialect, [x, y, z]) = (&self.kernel, Dialect::Wgsl, self.threads);
        let mut lines = Vec::from_iter(capabilities.float64.then(|| "enable wgpu_f64;".to_owned()));
        lines.push(kernel.header.clone());
        let fields: String =
            self.fields(dialect).iter().map(|(name, ty)| format!(" {name}: {ty},")).collect();
        lines.push(format!("struct fusor_Parameters {{{fields} }}"));
        for (binding, buffer) in kernel.buffers.iter().enumerate() {
            let (name, ty) = (&buffer.name, element(buffer.dtype, dialect));
            let access = if buffer.written { "read_write" } else { "read" };
            lines.push(format!("@group(0) @binding({binding}) var<storage, {access}> {name}: array<{ty}>;"));
        }
        let space = match immediate {
            true => "var<immediate>".into(),
            false => format!("@group(0) @binding({}) var<uniform>", kernel.buffers.len()),
        };
        lines.push(format!("{space} fusor_parameters: fusor_Parameters;"));
        lines.push(format!(
            "@compute @workgroup_size({x}, {y}, {z})\nfn {ENTRY_POINT}(\
             @builtin(global_invocation_id) global_id: vec3<u32>, @builtin(local_invocation_id) local_id: vec3<u32>, \
             @builtin(workgroup_id) group_id: vec3<u32>, @builtin(num_workgroups) num_groups: vec3<u32>) {{"
        ));
        for (position, (name, _)) in kernel.scalars.iter().enumerate() {
            lines.push(format!("let {name} = fusor_parameters.scalar{position};"));
        }
        lines
    }

    fn c(&self, capabilities: &Capabilities) -> Vec<String> {
        let (kernel, dialect, [x, y, z]) = (&self.kernel, capabilities.dialect, self.threads);
        let opencl = dialect == Dialect::OpenCl;
        let mut lines = Vec::from_iter(opencl.then(|| "#pragma OPENCL FP_CONTRACT OFF".to_owned()));
        lines.extend(
            (opencl && capabilities.float64).then(|| "#pragma OPENCL EXTENSION cl_khr_fp64 : enable".into()),
        );
        lines.push(kernel.header.clone());
        let fields: String = self.fields(dialect).iter().map(|(name, ty)| format!(" {ty} {name};")).collect();
        lines.push(format!("typedef struct {{{fields} }} fusor_Parameters;"));
        let (mut arguments, mut locals) = (String::new(), Vec::new());
        for (position, buffer) in kernel.buffers.iter().enumerate() {
            let constant = if buffer.written { "" } else { "const " };
            let (name, pointer) = (&buffer.name, format!("{constant}{}*", element(buffer.dtype, dialect)));
            if opencl {
                let offset = format!("(size_t)fusor_parameters.offset{position}");
                let unit = BINDING_ALIGNMENT / buffer.dtype.size();
                arguments += &format!("__global {pointer} fusor_buffer{position}, ");
                locals
                    .push(format!("__global {pointer} {name} = fusor_buffer{position} + {offset} * {unit};"));
            } else {
                arguments += &format!("{pointer} {name}, ");
            }
        }
        let head = match opencl {
            true => format!("__kernel __attribute__((reqd_work_group_size({x}, {y}, {z}))) void"),
            false => format!("extern \"C\" __global__ void __launch_bounds__({})", x * y * z),
        };
        lines.push(format!("{head} {ENTRY_POINT}({arguments}const fusor_Parameters fusor_parameters) {{"));
        lines.extend(locals);
        for (position, (name, ty)) in kernel.scalars.iter().enumerate() {
            lines.push(format!("const {} {name} = fusor_parameters.scalar{position};", scalar(*ty, dialect)));
        }
        // So that the compiler's log counts the lines of the body.
        lines.push("#line 1".into());
        lines
    }
}

fn scalar(ty: RegisterType, dialect: Dialect) -> &'static str {
    let dtype = match ty {
        RegisterType::I32 => DType::I32,
        RegisterType::Bool | RegisterType::U32 => DType::U32,
        RegisterType::I64 => DType::I64,
        RegisterType::U64 => DType::U64,
        RegisterType::F32 => DType::F32,
        RegisterType::F64 => DType::F64,
    };
    element(dtype, dialect)
}

/// What an array of `dtype` is declared to hold. WGSL sees narrow elements packed into words.
fn element(dtype: DType, dialect: Dialect) -> &'static str {
    let [wgsl, opencl, cuda] = match dtype {
        DType::I8 => ["u32", "char", "signed char"],
        DType::I16 => ["u32", "short", "short"],
        DType::I32 => ["i32", "int", "int"],
        DType::I64 => ["i64", "long", "long long"],
        DType::U16 | DType::F16 | DType::BF16 => ["u32", "ushort", "unsigned short"],
        DType::U32 => ["u32", "uint", "unsigned int"],
        DType::U64 => ["u64", "ulong", "unsigned long long"],
        DType::F32 => ["f32", "float", "float"],
        DType::F64 => ["f64", "double", "double"],
        DType::Complex64 => ["vec2<f32>", "float2", "float2"],
        DType::Complex128 => ["vec2<f64>", "double2", "double2"],
        _ => ["u32", "uchar", "unsigned char"],
    };
    match dialect {
        Dialect::Wgsl => wgsl,
        Dialect::OpenCl => opencl,
        Dialect::Cuda => cuda,
    }
}
