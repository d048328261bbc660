package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

// streamedPageSize lets a page of the largest objects arrive and be searched within requestTimeout.
const streamedPageSize = 200

// Each visits the objects of a resource, such as "secrets". It holds only one at a time, since each can have a MiB.
func Each[Item any](
	ctx context.Context, client rest.Interface, namespace, resource string, options metav1.ListOptions,
	visit func(*Item),
) error {
	options.Limit = streamedPageSize
	for {
		page, err := client.Get().Namespace(namespace).Resource(resource).SetHeader("Accept", "application/json").
			VersionedParams(&options, scheme.ParameterCodec).Stream(ctx)
		if err == nil {
			options.Continue, err = readPage(json.NewDecoder(page), visit)
			page.Close()
		}
		if err != nil {
			return fmt.Errorf("list %s in %s: %w", resource, DescribeNamespace(namespace), err)
		} else if options.Continue == "" {
			return nil
		}
	}
}

var errNoList = errors.New("the answer is not a list")

// readPage returns where the next one begins.
func readPage[Item any](page *json.Decoder, visit func(*Item)) (string, error) {
	var meta *metav1.ListMeta
	if first, err := page.Token(); err != nil {
		return "", err
	} else if first != json.Delim('{') {
		return "", errNoList
	}
	listed := false
	for {
		field, err := page.Token()
		switch {
		case err != nil:
		case field == json.Delim('}') && meta != nil && listed:
			// The connection is used again only if the answer has been read to its end.
			if _, err = page.Token(); errors.Is(err, io.EOF) {
				return meta.Continue, nil
			}
			err = errors.Join(errNoList, err)
		case field == json.Delim('}'):
			err = errNoList
		case field == "metadata":
			err = page.Decode(&meta)
		case field == "items":
			listed, err = true, readItems(page, visit)
		default:
			err = page.Decode(new(json.RawMessage))
		}
		if err != nil {
			return "", err
		}
	}
}

func readItems[Item any](page *json.Decoder, visit func(*Item)) error {
	if first, err := page.Token(); err != nil || first == nil {
		return err
	} else if first != json.Delim('[') {
		return errNoList
	}
	for page.More() {
		var item Item
		if err := page.Decode(&item); err != nil {
			return err
		}
		visit(&item)
	}
	_, err := page.Token()
	return err
}
