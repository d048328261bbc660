package credential

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"time"
)

func parseToken(value []byte) *Life {
	parts := bytes.SplitN(value, []byte("."), 4)
	if len(parts) != 3 {
		return nil
	}
	var header struct {
		Algorithm string `json:"alg"`
	}
	var claims struct {
		IssuedAt  float64 `json:"iat"`
		NotBefore float64 `json:"nbf"`
		Expires   float64 `json:"exp"`
	}
	if !decodePart(parts[0], &header) || header.Algorithm == "" || !decodePart(parts[1], &claims) {
		return nil
	}
	const year9999 = 253402300799 // the last second that JSON output can carry
	start := max(claims.IssuedAt, claims.NotBefore)
	if start <= 0 || start > year9999 || claims.Expires <= 0 || claims.Expires > year9999 {
		return nil
	}
	return &Life{Kind: Token, Start: time.Unix(int64(start), 0), End: time.Unix(int64(claims.Expires), 0)}
}

func decodePart[T any](part []byte, into *T) bool {
	decoded, err := base64.RawURLEncoding.AppendDecode(nil, part)
	return err == nil && json.Unmarshal(decoded, into) == nil
}
