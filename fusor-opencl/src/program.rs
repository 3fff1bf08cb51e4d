//! Builds kernels for one device.

use std::ffi::CString;
use std::ptr::null_mut;

use cl3::program::{self, CL_PROGRAM_BINARIES, CL_PROGRAM_BUILD_LOG};
use fusor_core::ir::info::DeviceInfo;
use fusor_gpu::{ENTRY_POINT, KernelSource};
use opencl3::device::{CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, Device};
use opencl3::error_codes::ClError;

use crate::discovery::Platform;
use crate::handle::{CompiledKernel, Context, Program};

pub(crate) struct ProgramCompiler {
    device: Device,
    options: &'static str,
    /// The registers of a multiprocessor, where the compiler takes a limit on each thread's.
    registers: Option<u32>,
    pub toolchain: Option<String>,
}

impl ProgramCompiler {
    pub fn new(platform: &Platform, device: Device, info: &DeviceInfo) -> Self {
        let exact =
            device.single_fp_config().is_ok_and(|bits| bits & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0);
        // Some drivers print a count of their warnings on the terminal.
        let options = if exact { "-w -cl-fp32-correctly-rounded-divide-sqrt" } else { "-w" };
        let takes_limit = info.extensions.iter().any(|name| name == "cl_nv_compiler_options");
        let registers = takes_limit.then(|| device.registers_per_block_nv().ok()).flatten();
        // PoCL keeps a disk cache of its own, and compiles a kernel a second time to hand out its binary.
        let toolchain = (platform.info.name != "Portable Computing Language").then(|| {
            format!(
                "{:?}",
                (&platform.info.version, &info.name, &info.api_version, &info.driver_version, options)
            )
        });
        Self { device, options, registers, toolchain }
    }

    /// The kernel and, with a toolchain, its binary; or the build log.
    pub fn compile(
        &self,
        context: &Context,
        source: &KernelSource,
    ) -> Result<(CompiledKernel, Option<Vec<u8>>), String> {
        let program =
            Program(program::create_program_with_source(context.0, &[&source.text]).map_err(describe)?);
        let function = self.build(&program, source)?;
        let binaries = self
            .toolchain
            .as_ref()
            .and_then(|_| program::get_program_info(program.0, CL_PROGRAM_BINARIES).ok());
        // There is one for each device of the context, and only this device's was built.
        let binary =
            binaries.and_then(|all| Vec::<Vec<u8>>::from(all).into_iter().find(|binary| !binary.is_empty()));
        Ok((function, binary))
    }

    pub fn load(
        &self,
        context: &Context,
        source: &KernelSource,
        binary: &[u8],
    ) -> Result<CompiledKernel, String> {
        // SAFETY: the device is in the context.
        let program =
            unsafe { program::create_program_with_binary(context.0, &[self.device.id()], &[binary]) };
        self.build(&Program(program.map_err(describe)?), source)
    }

    fn build(&self, program: &Program, source: &KernelSource) -> Result<CompiledKernel, String> {
        let mut options = self.options.to_owned();
        if let Some((registers, groups)) = self.registers.zip(source.resident_groups) {
            // Registers are handed out in eights.
            let each = (registers / (groups * source.threads) / 8 * 8).min(255);
            options += &format!(" -cl-nv-maxrregcount={each}");
        }
        let options = CString::new(options).expect("plain text");
        program::build_program(program.0, &[self.device.id()], &options, None, null_mut()).map_err(
            |code| {
                let log = program::get_program_build_info(program.0, self.device.id(), CL_PROGRAM_BUILD_LOG);
                format!("{}: {}", describe(code), log.map(String::from).unwrap_or_default().trim_end())
            },
        )?;
        let name = CString::new(ENTRY_POINT).expect("an identifier");
        cl3::kernel::create_kernel(program.0, &name).map(CompiledKernel).map_err(describe)
    }
}

fn describe(code: i32) -> String {
    ClError(code).to_string()
}
