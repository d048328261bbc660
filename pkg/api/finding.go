// Package api holds the JSON types that a mountsight agent serves and the
// catalogue of its findings. Later releases may add fields, reasons and causes;
// they rename and remove none that the docs show.
package api

import "time"

// Routes of the agent's API. All take the optional query parameters "namespace",
// "pod" and "podUID", which narrow the answer. DeliveriesPath also takes "object",
// any number of "key", and by POST a DigestList. HistoryPath also takes "workload".
const (
	FindingsPath     = "/api/v1/findings"
	VolumesPath      = "/api/v1/volumes"
	DeliveriesPath   = "/api/v1/deliveries"
	CertificatesPath = "/api/v1/certificates"
	HistoryPath      = "/api/v1/history"
)

// IgnoreAnnotation on a pod or its namespace turns findings into Info. Its value is
// "Reason[/Cause][/volume],...".
const IgnoreAnnotation = "mountsight.io/ignore"

// FollowAnnotation on a pod names further volumes whose files are to be followed, with commas between.
const FollowAnnotation = "mountsight.io/follow"

// FilePrefix and a volume's name make the object of a file that the kubelet does not write.
const FilePrefix = "file/"

// ReloadAnnotation on a pod has, for each container, the command that makes it reload. Only "fix --yes" runs it.
const ReloadAnnotation = "mountsight.io/reload"

// Severity says how urgent a finding is. Info never alerts.
type Severity string

// Severities, mildest first.
const (
	Info     Severity = "info"
	Warning  Severity = "warning"
	Critical Severity = "critical"
)

// Rank orders severities: a worse one ranks higher.
func (s Severity) Rank() int {
	switch s {
	case Critical:
		return 2
	case Warning:
		return 1
	default:
		return 0
	}
}

// Finding is one fault that holds now. Its strings can contain any character
// that a path or process name can, so quote them before printing to a terminal.
type Finding struct {
	Reason   Reason    `json:"reason"`
	Cause    Cause     `json:"cause"`
	Severity Severity  `json:"severity"`
	Since    time.Time `json:"since"`
	// Message is one sentence with the evidence.
	Message string `json:"message"`
	Remedy  string `json:"remedy"`

	Namespace string `json:"namespace,omitempty"`
	Pod       string `json:"pod,omitempty"`
	PodUID    string `json:"podUID,omitempty"`
	// Workload is the pod's controller, as in "deployment/web".
	Workload  string `json:"workload,omitempty"`
	Container string `json:"container,omitempty"`
	Volume    string `json:"volume,omitempty"`
	Key       string `json:"key,omitempty"`
	// Object is "configmap/NAME" or "secret/NAME" in the pod's namespace, or
	// "csidriver/NAME".
	Object  string   `json:"object,omitempty"`
	Path    string   `json:"path,omitempty"`
	Process *Process `json:"process,omitempty"`
	// Unconfirmed is set if the finding held before the agent missed events that could have ended it.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// Accepted is set if an IgnoreAnnotation names it.
	Accepted bool `json:"accepted,omitempty"`
}

// Process names a process as the node's PID namespace sees it.
type Process struct {
	PID  int    `json:"pid"`
	Name string `json:"name"`
}

// FindingList is the answer at FindingsPath, worst first.
type FindingList struct {
	Node  string      `json:"node,omitempty"`
	Blind []BlindSpot `json:"blind,omitempty"`
	Items []Finding   `json:"items"`
}
