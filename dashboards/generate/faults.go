package main

import "fmt"

// faults leads the first dashboard, with one number for each kind of fault.
func faults() section {
	// The gauge by reason has no cap on its series, and is 0 on a sound node.
	byReason := func(reasons string) string {
		return fmt.Sprintf(`sum(mountsight_findings{job=~"$job", severity!="info", reason=~%q})`, reasons)
	}
	// Without agents this has no data, where vector(0) would show a green 0.
	byLabel := func(matcher string) string {
		return `count(mountsight_finding_since_timestamp_seconds{job=~"$job", severity!="info", ` + matcher + `}) ` +
			`or 0 * sum(mountsight_findings{job=~"$job"})`
	}
	return section{"Faults now", []panel{
		counter("Failed rollouts", "Changes that did not reach the node's disk, or the container's mount.", "red",
			byReason("WriteFailed|SwapIncomplete|SyncStalled|VolumeStale|MountDetached|SubPathStale")),
		counter("Quota-owner conflicts", "Volumes whose project quota has another owner.", "red",
			byReason("QuotaOwnerConflict")),
		counter("Missed re-arms", "File watches that an update ended for good, or that were refused.",
			"orange", byReason("WatchLost|WatchFailed")),
		counter("Old workers", "ReloadMissed/OldWorker: a server read the change, and kept the workers it had.",
			"orange", byLabel(`cause="OldWorker"`)),
		counter("Invalid credentials", "CredentialInvalid: a certificate on disk cannot be used.", "red",
			byLabel(`reason="CredentialInvalid"`)),
		counter("Faults in other files",
			"Findings about files that the kubelet does not write, such as a Vault agent's. Their object is file/NAME.",
			"orange", byLabel(`object=~"file/.+"`)),
	}}
}
