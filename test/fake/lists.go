package fake

import (
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// collection matches the lists that are made of Others: the group, the namespace and the resource.
var collection = regexp.MustCompile(`^(/api/v1|/apis/\w+/v1)(?:/namespaces/([^/]+))?/` +
	`(namespaces|secrets|configmaps|deployments|statefulsets|daemonsets|jobs|cronjobs)$`)

// listOthers returns two objects a page.
func (c *Cluster) listOthers(w http.ResponseWriter, r *http.Request, group, namespace, resource string) {
	var list struct {
		Meta  metav1.ListMeta  `json:"metadata"`
		Items []runtime.Object `json:"items"`
	}
	name, named := strings.CutPrefix(r.FormValue("fieldSelector"), "metadata.name=")
	for _, at := range slices.Sorted(maps.Keys(c.Others)) {
		parts := collection.FindStringSubmatch(path.Dir(at))
		if parts != nil && parts[1] == group && parts[3] == resource && (namespace == "" || parts[2] == namespace) &&
			(!named || path.Base(at) == name) {
			list.Items = append(list.Items, c.Others[at])
		}
	}
	from, _ := strconv.Atoi(r.FormValue("continue"))
	if list.Items = list.Items[from:]; len(list.Items) > 2 {
		list.Items, list.Meta.Continue = list.Items[:2], strconv.Itoa(from+2)
	}
	reply(w, list)
}
