package api

// Reason is the kind of a finding.
type Reason string

// Reasons. Catalogue describes each.
const (
	WriteFailed          Reason = "WriteFailed"
	SwapIncomplete       Reason = "SwapIncomplete"
	SyncStalled          Reason = "SyncStalled"
	VolumeStale          Reason = "VolumeStale"
	SourceMissing        Reason = "SourceMissing"
	MountDetached        Reason = "MountDetached"
	SubPathStale         Reason = "SubPathStale"
	EnvStale             Reason = "EnvStale"
	WatchLost            Reason = "WatchLost"
	WatchIneffective     Reason = "WatchIneffective"
	WatchFailed          Reason = "WatchFailed"
	ReloadMissed         Reason = "ReloadMissed"
	CredentialExpiring   Reason = "CredentialExpiring"
	CredentialInvalid    Reason = "CredentialInvalid"
	CopyStale            Reason = "CopyStale"
	RestartedOnUpdate    Reason = "RestartedOnUpdate"
	IgnoreUnknown        Reason = "IgnoreUnknown"
	QuotaOwnerConflict   Reason = "QuotaOwnerConflict"
	QuotaRecordMismatch  Reason = "QuotaRecordMismatch"
	QuotaOperationFailed Reason = "QuotaOperationFailed"
	OrphanedPod          Reason = "OrphanedPod"
	PluginNotRegistered  Reason = "PluginNotRegistered"
	CSINodeStale         Reason = "CSINodeStale"
)

// Cause narrows a Reason. For WriteFailed and QuotaOperationFailed it is the
// name of an errno, such as "ENOSPC".
type Cause string

// Causes. Catalogue says which reasons use each.
const (
	CauseUnknown       Cause = "Unknown"
	LeftoverTmpLink    Cause = "LeftoverTmpLink"
	DanglingData       Cause = "DanglingData"
	KeyLinkMissing     Cause = "KeyLinkMissing"
	KubeletDown        Cause = "KubeletDown"
	MissingKey         Cause = "MissingKey"
	ImmutableRecreated Cause = "ImmutableRecreated"
	PodTerminating     Cause = "PodTerminating"
	Frozen             Cause = "Frozen"
	Emptied            Cause = "Emptied"
	Nested             Cause = "Nested"
	Exited             Cause = "Exited"
	Looping            Cause = "Looping"
	AllReplicas        Cause = "AllReplicas"
	NotRearmed         Cause = "NotRearmed"
	RearmFailed        Cause = "RearmFailed"
	DeletedInode       Cause = "DeletedInode"
	OnKeyLink          Cause = "OnKeyLink"
	WrongEvents        Cause = "WrongEvents"
	WatchLimit         Cause = "WatchLimit"
	InstanceLimit      Cause = "InstanceLimit"
	Notified           Cause = "Notified"
	HoldsOldFile       Cause = "HoldsOldFile"
	ReadDenied         Cause = "ReadDenied"
	StoppedPolling     Cause = "StoppedPolling"
	ReadOnce           Cause = "ReadOnce"
	NotOpened          Cause = "NotOpened"
	OldWorker          Cause = "OldWorker"
	KeyAdded           Cause = "KeyAdded"
	KeyRemoved         Cause = "KeyRemoved"
	InitContainer      Cause = "InitContainer"
	NotRead            Cause = "NotRead"
	NotReloaded        Cause = "NotReloaded"
	NotRenewed         Cause = "NotRenewed"
	Empty              Cause = "Empty"
	Unreadable         Cause = "Unreadable"
	Expired            Cause = "Expired"
	KeyMismatch        Cause = "KeyMismatch"
	SharedProjectID    Cause = "SharedProjectID"
	Reassigned         Cause = "Reassigned"
	KubeletRefused     Cause = "KubeletRefused"
	WrongID            Cause = "WrongID"
	StaleEntry         Cause = "StaleEntry"
	SubPathFile        Cause = "SubPathFile"
	CSIMetadata        Cause = "CSIMetadata"
	NotEmpty           Cause = "NotEmpty"
	StillMounted       Cause = "StillMounted"
	NoHandshake        Cause = "NoHandshake"
	SocketUnlinked     Cause = "SocketUnlinked"
	SocketDead         Cause = "SocketDead"
	MissingFromCSINode Cause = "MissingFromCSINode"
	AllocatableCount   Cause = "AllocatableCount"
	NodeID             Cause = "NodeID"
	DriverRestarted    Cause = "DriverRestarted"
)

// Description is the catalogue's entry for one reason.
type Description struct {
	Reason Reason
	// Hop is empty for a finding about the node, or about an annotation.
	Hop     HopName
	Summary string
	// Worst is the highest severity that the reason can have. Any finding
	// can also be Info.
	Worst Severity
	// Causes is empty where the cause is an errno, or there is none.
	Causes []Cause
}

// Catalogue describes every reason, in the order of the hops.
func Catalogue() []Description {
	return []Description{
		{WriteFailed, HopDisk, "The kubelet failed to write a volume.", Warning, nil},
		{SwapIncomplete, HopDisk, "A volume was left half updated.", Warning,
			[]Cause{LeftoverTmpLink, DanglingData, KeyLinkMissing}},
		{SyncStalled, HopDisk, "The kubelet has stopped checking a volume.", Warning,
			[]Cause{KubeletDown, CauseUnknown}},
		{VolumeStale, HopDisk, "A change to an API object has not reached the node's disk.", Warning,
			[]Cause{MissingKey, ImmutableRecreated, PodTerminating, CauseUnknown}},
		{SourceMissing, HopDisk, "A mounted ConfigMap or Secret was deleted.", Warning,
			[]Cause{Frozen, Emptied}},
		{MountDetached, HopContainer, "A container's mount is no longer the kubelet's directory.", Critical,
			[]Cause{Emptied, Frozen, Nested}},
		{SubPathStale, HopContainer, "A subPath mount differs from its volume.", Critical,
			[]Cause{Frozen, Emptied}},
		{
			EnvStale,
			HopContainer,
			"A key used as an environment variable changed after the container started.",
			Info,
			nil,
		},
		{CredentialInvalid, HopContainer, "A good certificate was replaced by one that no program can use.", Warning,
			[]Cause{Empty, Unreadable, Expired, KeyMismatch}},
		{WatchLost, HopRead, "An update ended a process's inotify watch, and it set no new one.", Warning,
			[]Cause{NotRearmed, RearmFailed}},
		{WatchIneffective, HopRead, "A process's only watches on a volume can never fire.", Warning,
			[]Cause{DeletedInode, OnKeyLink, WrongEvents}},
		{WatchFailed, HopRead, "The kernel refused a process an inotify watch or instance.", Warning,
			[]Cause{WatchLimit, InstanceLimit}},
		{
			ReloadMissed,
			HopRead,
			"A container has not opened the new version of a key that it read.",
			Warning,
			[]Cause{
				Notified,
				HoldsOldFile,
				ReadDenied,
				StoppedPolling,
				ReadOnce,
				NotOpened,
				OldWorker,
				KeyAdded,
				KeyRemoved,
			},
		},
		{CopyStale, HopRead, "A process uses a copy of a key, and has an old one.", Warning,
			[]Cause{InitContainer, NotRead}},
		{CredentialExpiring, HopRead, "The certificate or token that a container last read is about to end.", Critical,
			[]Cause{NotReloaded, NotRenewed}},
		{RestartedOnUpdate, HopRead, "A container ended just after an update of a volume.", Warning,
			[]Cause{Exited, Looping, AllReplicas}},
		{IgnoreUnknown, "", "An ignore annotation has a word that names no finding.", Info, nil},
		{QuotaOwnerConflict, "", "Owners disagree about a project quota.", Warning,
			[]Cause{SharedProjectID, Reassigned, KubeletRefused}},
		{QuotaRecordMismatch, "", "A directory's project ID and the project files disagree.", Warning,
			[]Cause{WrongID, StaleEntry}},
		{QuotaOperationFailed, "", "A quota call for a pod directory failed.", Warning, nil},
		{OrphanedPod, "", "The kubelet cannot remove a dead pod's directory.", Warning,
			[]Cause{SubPathFile, CSIMetadata, NotEmpty, StillMounted}},
		{PluginNotRegistered, "", "A plugin is not registered with the kubelet.", Warning,
			[]Cause{NoHandshake, SocketUnlinked, SocketDead, MissingFromCSINode}},
		{CSINodeStale, "", "CSINode differs from what a CSI driver reports.", Warning,
			[]Cause{AllocatableCount, NodeID, DriverRestarted}},
	}
}
