//! Prints a kernel's statements as WGSL, OpenCL C or CUDA C.

use fusor_core::ir::{BINDING_ALIGNMENT, RegisterType, Storage, Unary};

use super::dialect::{self, SpellingTable};
use super::guards::DEPTH_BITS;
use super::ir::{
    Address, AddressSpace, Builtin, Declaration, KernelModule, KernelTerm, NativeOp, Statement, TermPlace,
};
use crate::launch_list::padded_words;
use crate::{Capabilities, Dialect, ENTRY_POINT, KernelSource};

const COMPONENTS: [char; 4] = ['x', 'y', 'z', 'w'];

pub fn print(module: &KernelModule, capabilities: &Capabilities) -> KernelSource {
    let dialect = capabilities.dialect;
    let mut printer = Printer {
        module,
        capabilities,
        dialect,
        table: dialect::table(dialect),
        text: String::new(),
        depth: 1,
    };
    printer.body();
    let body = std::mem::take(&mut printer.text);
    printer.depth = 0;

    let written: Vec<bool> = printer.buffers().map(|(_, written)| written).collect();
    let offset_words = if dialect == Dialect::OpenCl { written.len().next_multiple_of(2) } else { 0 };
    let parameter_bytes = (padded_words(module.parameter_words()) + offset_words) * 4;
    let immediate = dialect == Dialect::Wgsl && parameter_bytes <= capabilities.max_immediate_bytes;

    printer.preamble(&body);
    printer.parameter_block(parameter_bytes / 4);
    match dialect {
        Dialect::Wgsl => printer.wgsl_entry(immediate),
        Dialect::OpenCl | Dialect::Cuda => printer.c_entry(),
    }
    KernelSource {
        text: printer.text + &body + "}\n",
        threads: module.threads,
        resident_groups: module.resident_groups,
        written,
        parameter_bytes,
        immediate,
    }
}

/// Replaces `$0` and up in a template.
fn fill(template: &str, operands: &[impl AsRef<str>]) -> String {
    let mut pieces = template.split('$');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        text += operands[usize::from(piece.as_bytes()[0] - b'0')].as_ref();
        text += &piece[1..];
    }
    text
}

struct Printer<'a> {
    module: &'a KernelModule,
    capabilities: &'a Capabilities,
    dialect: Dialect,
    table: &'static SpellingTable,
    text: String,
    depth: usize,
}

impl<'a> Printer<'a> {
    fn line(&mut self, line: impl AsRef<str>) {
        self.text.extend(std::iter::repeat_n("  ", self.depth));
        self.text += line.as_ref();
        self.text.push('\n');
    }

    fn open(&mut self, line: impl AsRef<str>) {
        self.line(line);
        self.depth += 1;
    }

    fn ty(&self, ty: RegisterType) -> &'static str {
        self.table.types[ty as usize]
    }

    fn cell(&self, storage: Storage, width: usize) -> String {
        match storage {
            Storage::Byte if self.dialect != Dialect::Wgsl => "uchar".into(),
            Storage::Short if self.dialect != Dialect::Wgsl => "ushort".into(),
            _ if width == 1 => self.ty(storage.ty()).into(),
            _ => fill(self.table.vector_type, &[self.ty(storage.ty()), &width.to_string()]),
        }
    }

    fn term(&self, term: KernelTerm) -> String {
        match term.place {
            TermPlace::Local(number) => format!("v{number}"),
            TermPlace::Constant(bits) => self.literal(term.ty, bits),
            TermPlace::Parameter(word) => format!("p.w{word}"),
            TermPlace::Builtin(Builtin::Thread) => self.table.thread.into(),
            TermPlace::Builtin(Builtin::Group(axis)) => self.table.group[axis].into(),
            TermPlace::Builtin(Builtin::Groups(axis)) => self.table.groups[axis].into(),
        }
    }

    fn literal(&self, ty: RegisterType, bits: u64) -> String {
        let suffix = self.table.suffixes[ty as usize];
        let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
        let signed = if ty == RegisterType::I32 { i64::from(bits as i32) } else { bits as i64 };
        match ty {
            RegisterType::Bool => (bits != 0).to_string(),
            RegisterType::U32 | RegisterType::U64 => format!("{bits}{suffix}"),
            RegisterType::I32 | RegisterType::I64 if signed >= 0 => format!("{signed}{suffix}"),
            // The magnitude of the least integer has no literal.
            RegisterType::I32 | RegisterType::I64 => format!("(~{}{suffix})", !signed),
            RegisterType::F32 if single.is_normal() || bits == 0 => format!("({single:e}{suffix})"),
            RegisterType::F64 if double.is_normal() || bits == 0 => format!("({double:e}{suffix})"),
            RegisterType::F32 | RegisterType::F64 => {
                let mut bits = self.literal(ty.unsigned(), bits);
                if self.capabilities.liberties.assumes_finite {
                    // Such a compiler deletes whatever it can see is infinite or NaN.
                    let zero = format!("({} >> {DEPTH_BITS}u)", self.table.groups[2]);
                    let cast = dialect::spell(
                        self.dialect,
                        NativeOp::Unary(Unary::Cast(RegisterType::U64)),
                        RegisterType::U32,
                    );
                    bits += " + ";
                    bits += &fill(&cast.replace("$T", self.ty(ty.unsigned())), &[zero]);
                }
                fill(self.table.from_bits[usize::from(ty == RegisterType::F64)], &[bits])
            }
        }
    }

    fn definition(&self, template: &str, name: KernelTerm, value: &str) -> String {
        fill(template, &[&self.term(name), self.ty(name.ty), value])
    }

    fn define(&mut self, name: KernelTerm, value: &str) {
        self.line(self.definition(self.table.constant, name, value) + ";");
    }

    fn body(&mut self) {
        let body = &self.module.body;
        let is_barrier = |statement: &Statement| matches!(statement, Statement::Barrier { .. });
        let (early, late) = body.split_at(body.iter().rposition(is_barrier).unwrap_or(0));
        // Where a branch after the last barrier meets an early return, PoCL sends every thread the way
        // that the first one went. One more barrier keeps the two apart.
        let ends_in_barrier = self.dialect == Dialect::OpenCl
            && self.capabilities.software
            && early.iter().any(|statement| matches!(statement, Statement::Return));
        early.iter().for_each(|statement| self.statement(statement));
        for statement in late {
            match statement {
                Statement::Return if ends_in_barrier => self.line("goto end;"),
                _ => self.statement(statement),
            }
        }
        if ends_in_barrier {
            self.line(format!("end: {}", self.table.barriers[0]));
        }
    }

    fn statement(&mut self, statement: &Statement) {
        match *statement {
            Statement::Let { result, op, ref operands } => {
                let mut template = dialect::spell(self.dialect, op, operands[0].ty);
                if template.contains("$T") {
                    let typed = template.replace("$T", self.ty(result.ty));
                    template = typed.replace("$U", self.ty(result.ty.unsigned())).into();
                }
                let operands: Vec<String> = operands.iter().map(|&operand| self.term(operand)).collect();
                self.define(result, &fill(&template, &operands));
            }
            Statement::Var { variable, value } => {
                self.line(self.definition(self.table.variable, variable, &self.term(value)) + ";");
            }
            Statement::Assign { variable, value } => {
                self.line(format!("{} = {};", self.term(variable), self.term(value)));
            }
            Statement::Load { ref results, address } => self.load(results, address),
            Statement::Prefetch(address) => {
                let element = self.element(address, 1);
                self.line(format!(r#"asm volatile("prefetch.global.L2 [%0];" :: "l"(&{element}));"#));
            }
            Statement::Store { ref values, address } => self.store(values, address),
            Statement::Atomic { result, op, address, value } => {
                let (function, target) = (self.table.atomics[op as usize], self.element(address, 1));
                self.define(result, &format!("{function}(&{target}, {})", self.term(value)));
            }
            Statement::Matrix { op, ref results, ref operands, ref addresses } => {
                let [results, operands] =
                    [results, operands].map(|terms| Vec::from_iter(terms.iter().map(|&own| self.term(own))));
                let array = addresses
                    .first()
                    .filter(|_| self.dialect == Dialect::Wgsl)
                    .map(|own| &self.module.arrays[own.array]);
                let width = array.map_or(1, |array| self.wgsl_width(array));
                let elements = Vec::from_iter(addresses.iter().map(|&own| self.element(own, width)));
                self.line(op.spell(self.dialect, &results, &operands, &elements, width));
            }
            Statement::If(condition) => self.open(format!("if ({}) {{", self.term(condition))),
            Statement::Else => {
                self.depth -= 1;
                self.open("} else {");
            }
            Statement::For { counter, start, end, step } => {
                let start = self.definition(self.table.variable, counter, &self.term(start));
                let [counter, end, step] = [counter, end, step].map(|term| self.term(term));
                self.open(format!("for ({start}; {counter} < {end}; {counter} += {step}) {{"));
            }
            Statement::KeepRolled if self.dialect == Dialect::Wgsl => {}
            Statement::KeepRolled => self.line("#pragma unroll 1"),
            Statement::Loop => self.open(self.table.endless_loop),
            Statement::End => {
                self.depth -= 1;
                self.line("}");
            }
            Statement::Break => self.line("break;"),
            Statement::Return => self.line("return;"),
            Statement::Barrier { has_buffers } => self.line(self.table.barriers[usize::from(has_buffers)]),
        }
    }

    /// WGSL has no pointer casts, so an array is made of the widest vectors that are used on it.
    fn wgsl_width(&self, array: &Declaration) -> usize {
        match array.atomic {
            true => 1,
            false if array.holds_halves => array.narrowest_store.min(2),
            false if self.capabilities.component_stores => array.widest_access,
            false => array.widest_access.min(array.narrowest_store),
        }
    }

    /// How many of `count` consecutive cells one access moves.
    fn access_width(&self, address: Address, count: usize) -> usize {
        let declared = self.wgsl_width(&self.module.arrays[address.array]);
        match self.dialect {
            Dialect::Wgsl if declared > count => 1,
            Dialect::Wgsl => declared,
            Dialect::OpenCl | Dialect::Cuda => count,
        }
    }

    fn is_wgsl_atomic(&self, address: Address) -> bool {
        self.dialect == Dialect::Wgsl && self.module.arrays[address.array].atomic
    }

    fn c_pointer(&self, array: &Declaration, cell: &str) -> String {
        let qualifier = match array.space {
            AddressSpace::Buffer { written: false } => "const ",
            _ if array.coherent => "volatile ",
            _ => "",
        };
        let space = match (self.dialect, array.space) {
            (Dialect::OpenCl, AddressSpace::Buffer { .. }) => "__global ",
            (Dialect::OpenCl, AddressSpace::Shared { .. }) => "__local ",
            _ => "",
        };
        format!("{space}{qualifier}{cell}*")
    }

    /// The `width` cells at `address`, as something to read or assign.
    fn element(&self, address: Address, width: usize) -> String {
        let Address { array: id, cell, offset, .. } = address;
        let (array, index) = (&self.module.arrays[id], self.term(address.index));
        if self.dialect == Dialect::Wgsl {
            let declared = self.wgsl_width(array);
            let sum = if offset == 0 { index.clone() } else { format!("({index} + {offset}u)") };
            return match declared {
                1 => format!("a{id}[{sum}]"),
                _ if width == declared => format!("a{id}[{index} / {width}u + {}u]", offset / width),
                _ => format!("a{id}[{sum} / {declared}u][{sum} % {declared}u]"),
            };
        }
        let cast = |width| format!("({})", self.c_pointer(array, &self.cell(cell, width)));
        let start = if cell == array.storage { format!("a{id}") } else { format!("{}a{id}", cast(1)) };
        match (width, offset) {
            (1, 0) if cell == array.storage => format!("a{id}[{index}]"),
            (1, _) => format!("({start} + {index})[{offset}]"),
            _ => format!("*{}({start} + {index} + {offset})", cast(width)),
        }
    }

    fn load(&mut self, results: &[KernelTerm], address: Address) {
        let width = self.access_width(address, results.len());
        for (piece, results) in results.chunks(width).enumerate() {
            let element = self.element(Address { offset: address.offset + piece * width, ..address }, width);
            if self.is_wgsl_atomic(address) {
                self.define(results[0], &format!("atomicLoad(&{element})"));
            } else if width == 1 {
                self.define(results[0], &element);
            } else {
                let vector = self.term(results[0]) + "s";
                self.line(
                    fill(self.table.constant, &[&vector, &self.cell(address.cell, width), &element]) + ";",
                );
                for (&result, component) in results.iter().zip(COMPONENTS) {
                    self.define(result, &format!("{vector}.{component}"));
                }
            }
        }
    }

    fn store(&mut self, values: &[KernelTerm], address: Address) {
        let width = self.access_width(address, values.len());
        for (piece, values) in values.chunks(width).enumerate() {
            let element = self.element(Address { offset: address.offset + piece * width, ..address }, width);
            let values = values.iter().map(|&value| self.term(value)).collect::<Vec<_>>().join(", ");
            let value = if width == 1 {
                values
            } else {
                fill(self.table.vector, &[self.cell(address.cell, width), values])
            };
            self.line(match self.module.arrays[address.array].holds_halves {
                _ if self.is_wgsl_atomic(address) => format!("atomicStore(&{element}, {value});"),
                true => format!("{element} = bitcast<vec{}<f16>>({value});", 2 * width),
                false => format!("{element} = {value};"),
            });
        }
    }

    /// Each buffer's array, and whether it is written.
    fn buffers(&self) -> impl Iterator<Item = (usize, bool)> + use<'a> {
        self.module.arrays.iter().enumerate().filter_map(|(id, array)| match array.space {
            AddressSpace::Buffer { written } => Some((id, written)),
            _ => None,
        })
    }

    fn preamble(&mut self, body: &str) {
        let declared = self.module.arrays.iter().map(|array| array.storage.ty());
        let doubles =
            declared.chain(self.module.parameters.iter().copied()).any(|ty| ty == RegisterType::F64)
                || body.contains(self.ty(RegisterType::F64))
                || (self.dialect == Dialect::Wgsl && body.contains("lf)"));
        if body.contains("coop_mat") {
            self.line("enable f16, wgpu_cooperative_matrix;");
        }
        match self.dialect {
            Dialect::Wgsl if doubles => self.line("enable wgpu_f64;"),
            Dialect::Wgsl => {}
            Dialect::OpenCl => {
                self.line("#pragma OPENCL FP_CONTRACT OFF");
                if doubles {
                    self.line("#pragma OPENCL EXTENSION cl_khr_fp64 : enable");
                }
            }
            Dialect::Cuda => {
                self.line(
                    "typedef unsigned char uchar; typedef unsigned short ushort; typedef unsigned int uint;",
                );
                self.line("typedef long long longlong; typedef unsigned long long ulonglong;");
            }
        }
        for (_, definition) in self.table.helpers.iter().filter(|(name, _)| body.contains(name)) {
            self.line(format!("{} {definition}", self.table.helper_prefix));
        }
    }

    fn parameter_block(&mut self, words: usize) {
        let wgsl = self.dialect == Dialect::Wgsl;
        let padding = std::iter::repeat_n(&RegisterType::U32, words - self.module.parameter_words());
        let (mut fields, mut word) = (String::new(), 0);
        for &ty in self.module.parameters.iter().chain(padding) {
            let name = self.ty(ty);
            fields += &if wgsl { format!(" w{word}: {name},") } else { format!(" {name} w{word};") };
            word += ty.size() / 4;
        }
        self.line(match wgsl {
            true => format!("struct Parameters {{{fields} }}"),
            false => format!("typedef struct {{{fields} }} Parameters;"),
        });
    }

    fn wgsl_entry(&mut self, immediate: bool) {
        let mut binding = 0;
        for (id, array) in self.module.arrays.iter().enumerate() {
            let width = self.wgsl_width(array);
            let cell = match array {
                Declaration { atomic: true, .. } => "atomic<u32>".into(),
                Declaration { holds_halves: true, .. } => format!("vec{}<f16>", 2 * width),
                _ => self.cell(array.storage, width),
            };
            match array.space {
                AddressSpace::Buffer { written } => {
                    let access = if written { "read_write" } else { "read" };
                    self.line(format!(
                        "@group(0) @binding({binding}) var<storage, {access}> a{id}: array<{cell}>;"
                    ));
                    binding += 1;
                }
                AddressSpace::Shared { len } => {
                    self.line(format!("var<workgroup> a{id}: array<{cell}, {}>;", len / width))
                }
            }
        }
        self.line(match immediate {
            true => "var<immediate> p: Parameters;".into(),
            false => format!("@group(0) @binding({binding}) var<uniform> p: Parameters;"),
        });
        self.line(format!("@compute @workgroup_size({})", self.module.threads));
        self.line(format!(
            "fn {ENTRY_POINT}(@builtin(local_invocation_index) thread: u32, \
             @builtin(workgroup_id) group: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {{"
        ));
    }

    fn c_entry(&mut self) {
        let (opencl, threads) = (self.dialect == Dialect::OpenCl, self.module.threads);
        let mut offset_word = padded_words(self.module.parameter_words());
        let (mut arguments, mut locals) = (String::new(), Vec::new());
        for (id, array) in self.module.arrays.iter().enumerate() {
            let cell = self.cell(array.storage, 1);
            let pointer = self.c_pointer(array, &cell);
            match array.space {
                AddressSpace::Buffer { .. } if opencl => {
                    let unit = BINDING_ALIGNMENT / array.storage.size();
                    arguments += &format!("{pointer} restrict b{id}, ");
                    locals.push(format!("{pointer} a{id} = b{id} + (size_t)p.w{offset_word} * {unit};"));
                    offset_word += 1;
                }
                AddressSpace::Buffer { .. } => arguments += &format!("{pointer} __restrict__ a{id}, "),
                AddressSpace::Shared { len } if opencl => {
                    locals.push(format!("__local {cell} a{id}[{len}] __attribute__((aligned(16)));"));
                }
                AddressSpace::Shared { len } => {
                    locals.push(format!("__shared__ __align__(16) {cell} a{id}[{len}];"))
                }
            }
        }
        self.line(match self.module.resident_groups {
            _ if opencl => format!("__kernel __attribute__((reqd_work_group_size({threads}, 1, 1))) void"),
            Some(groups) => format!("extern \"C\" __global__ void __launch_bounds__({threads}, {groups})"),
            None => format!("extern \"C\" __global__ void __launch_bounds__({threads})"),
        });
        self.open(format!("{ENTRY_POINT}({arguments}const Parameters p) {{"));
        locals.iter().for_each(|line| self.line(line));
    }
}
