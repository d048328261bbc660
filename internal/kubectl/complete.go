package kubectl

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
)

const completionTimeout = 3 * time.Second

// completeTarget offers the kinds, and then the names of the chosen kind.
func (f *globalFlags) completeTarget(kinds []cluster.Kind) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 && (command.Name() == "status" || command.Name() == "holders") {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		var offers []string
		spelling, _, haveKind := strings.Cut(typed, "/")
		if !haveKind {
			for _, k := range kinds {
				offers = append(offers, string(k)+"/")
			}
			return withPrefix(offers, typed), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		}
		if k := cluster.KindSpellings[spelling]; slices.Contains(kinds, k) {
			for _, name := range f.names(command.Context(), string(k)+"s") {
				offers = append(offers, spelling+"/"+name)
			}
		}
		return withPrefix(offers, typed), cobra.ShellCompDirectiveNoFileComp
	}
}

func (f *globalFlags) completeNamespace(
	command *cobra.Command, _ []string, typed string,
) ([]string, cobra.ShellCompDirective) {
	return withPrefix(f.names(command.Context(), "namespaces"), typed), cobra.ShellCompDirectiveNoFileComp
}

func withPrefix(offers []string, typed string) []string {
	return slices.DeleteFunc(offers, func(offer string) bool { return !strings.HasPrefix(offer, typed) })
}

// names lists one page of metadata, so that a tab key fetches no Secret data.
// A shell has nowhere to show an error, so one just means no offers.
func (f *globalFlags) names(ctx context.Context, resource string) []string {
	c, err := f.connect()
	if err != nil {
		return nil
	}
	lister, err := metadata.NewForConfig(c.Config)
	if err != nil {
		return nil
	}
	if resource == "namespaces" {
		c.Namespace = metav1.NamespaceNone
	}
	group := corev1.SchemeGroupVersion
	if cluster.KindSpellings[resource].IsWorkload() {
		group = appsv1.SchemeGroupVersion
	} else if cluster.KindSpellings[resource].IsBatch() {
		group = batchv1.SchemeGroupVersion
	}
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	list, err := lister.Resource(group.WithResource(resource)).Namespace(c.Namespace).
		List(ctx, metav1.ListOptions{Limit: cluster.PageSize})
	if err != nil {
		return nil
	}
	names := make([]string, len(list.Items))
	for i, item := range list.Items {
		names[i] = item.Name
	}
	return names
}
