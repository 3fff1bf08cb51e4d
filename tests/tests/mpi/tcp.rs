//! The other tests once more, with their ranks on two hosts.

use std::process::Command;

use crate::hosts::{Cluster, Hosts};
use crate::job::{ends_with, report};

#[test]
#[ignore = "runs every other test again, and needs root"]
fn every_test_on_two_hosts() {
    let cluster = match Cluster::new() {
        Ok(cluster) => cluster,
        Err(reason) => return report(format_args!("MPI over TCP: skipped, no network namespaces: {reason}")),
    };
    let mut tests = Command::new(std::env::current_exe().unwrap());
    tests.args(["--include-ignored", "--skip", "tcp::", "--skip", "a_message_past_2_31_elements"]);
    // One at a time, so that the bytes on the link are those of one job.
    let hosts = cluster.lend_to(tests.arg("--test-threads=1"));
    assert!(tests.status().unwrap().success());
    let [out, back] = hosts.bytes_sent();
    report(format_args!("MPI over TCP: {out} bytes went to the second host, and {back} came back"));
    assert!(out > 0 && back > 0);
}

/// Runs a job that must succeed. On two hosts, each must put `least` bytes or more on the link.
#[track_caller]
pub fn sends(least: [usize; 2], job: &mut Command) {
    let before = Hosts::lent().map(|hosts| (hosts.bytes_sent(), hosts));
    ends_with(0, job);
    if let Some((before, hosts)) = before {
        let sent = [0, 1].map(|host| hosts.bytes_sent()[host] - before[host]);
        report(format_args!("the hosts sent {sent:?} bytes, for {least:?} of data"));
        assert!(sent[0] >= least[0] && sent[1] >= least[1]);
    }
}
