package apitest

import (
	"fmt"
	"go/constant"
	"go/types"
	"slices"
	"strings"
)

const module = "github.com/larderdb/larder/"

// lister lists what a program may rely on in a package. A change that could break
// a program takes away a line, and one that could not only adds lines.
type lister struct {
	pkg   *types.Package
	lines []string
}

func features(pkg *types.Package) []string {
	l := &lister{pkg: pkg}
	l.add("package %s", pkg.Name())
	for _, name := range pkg.Scope().Names() {
		switch obj := pkg.Scope().Lookup(name); obj := obj.(type) {
		case *types.Const:
			value := " = " + obj.Val().ExactString()
			if obj.Val().Kind() == constant.Bool { // these tell of build tags
				value = ""
			}
			l.addIf(obj, "const %s %s%s", name, l.text(obj.Type()), value)
		case *types.Var:
			l.addIf(obj, "var %s %s", name, l.text(obj.Type()))
		case *types.Func:
			l.addIf(obj, "func %s%s", name, l.signature(obj.Signature()))
		case *types.TypeName:
			if obj.Exported() {
				l.addType(obj)
			}
		}
	}
	return l.lines
}

func (l *lister) add(format string, args ...any) {
	l.lines = append(l.lines, strings.TrimPrefix(l.pkg.Path(), module)+": "+fmt.Sprintf(format, args...))
}

func (l *lister) addIf(obj types.Object, format string, args ...any) {
	if obj.Exported() {
		l.add(format, args...)
	}
}

func (l *lister) addType(obj *types.TypeName) {
	name, t := obj.Name(), types.Unalias(obj.Type())
	if obj.IsAlias() {
		l.add("type %s = %s", name, l.text(t))
		return
	}
	switch u := t.Underlying().(type) {
	case *types.Struct:
		l.add("type %s struct", name)
		for i := range u.NumFields() {
			l.addIf(u.Field(i), "%s", strings.TrimSpace(fmt.Sprintf("field %s.%s %s %s", name, u.Field(i).Name(), l.text(u.Field(i).Type()), u.Tag(i))))
		}
		if types.Comparable(u) && slices.ContainsFunc(slices.Collect(u.Fields()), (*types.Var).Exported) {
			l.add("type %s is comparable", name)
		}
	case *types.Interface:
		// One line, since a method that is added breaks those who implement it.
		l.add("type %s %s", name, l.text(u))
		return
	default:
		if text := l.text(u); strings.Contains(text, "*config") {
			l.add("type %s opaque", name)
		} else {
			l.add("type %s %s", name, text)
		}
	}
	onValue := types.NewMethodSet(t)
	for m := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		receiver := name
		if onValue.Lookup(m.Obj().Pkg(), m.Obj().Name()) == nil {
			receiver = "*" + name
		}
		l.addIf(m.Obj(), "method (%s) %s%s", receiver, m.Obj().Name(), l.signature(m.Type().(*types.Signature)))
	}
}

// text leaves out the names of parameters, which are free to change.
func (l *lister) text(t types.Type) string {
	switch t := t.(type) {
	case *types.Signature:
		return "func" + l.signature(t)
	case *types.Interface:
		if t.NumMethods() > 0 {
			var methods []string
			for m := range t.Methods() {
				methods = append(methods, m.Name()+l.signature(m.Signature()))
			}
			return "interface{" + strings.Join(methods, "; ") + "}"
		}
	}
	return types.TypeString(t, func(p *types.Package) string {
		if p == l.pkg {
			return ""
		}
		return strings.TrimPrefix(p.Path(), module)
	})
}

func (l *lister) signature(s *types.Signature) (text string) {
	for p := range s.TypeParams().TypeParams() {
		text += fmt.Sprintf("[%v %s]", p, l.text(p.Constraint()))
	}
	list := func(vars *types.Tuple) (texts []string) {
		for v := range vars.Variables() {
			texts = append(texts, l.text(v.Type()))
		}
		return texts
	}
	params := list(s.Params())
	if s.Variadic() {
		params[len(params)-1] = "..." + strings.TrimPrefix(params[len(params)-1], "[]")
	}
	if text += "(" + strings.Join(params, ", ") + ")"; s.Results().Len() > 0 {
		text += " (" + strings.Join(list(s.Results()), ", ") + ")"
	}
	return text
}
