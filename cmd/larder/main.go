// Larder is the command line of the Larder store: it brings datasets in from
// files, takes them out again, and shows, checks and repairs them.
//
// Run "larder help" for the commands.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	_ "github.com/larderdb/larder/backends/all"
	"github.com/larderdb/larder/cmd/larder/internal/convert"
	"github.com/larderdb/larder/kv"
)

// The exit codes other than 0.
const (
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	// A closed pipe then fails the write instead of killing the process, which
	// still has to clean up.
	signal.Ignore(syscall.SIGPIPE)
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	os.Exit(run(untilSignal(signals...), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// signalEcho is how long further signals count as the first. timeout(1) sends one
// to the process and another to its group.
const signalEcho = 500 * time.Millisecond

// untilSignal returns a context that the first signal cancels. A later one kills.
func untilSignal(signals ...os.Signal) context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, func() { time.AfterFunc(signalEcho, stop) })
	return ctx
}

// app is where a command's input and output go.
type app struct {
	stdin  io.Reader
	stdout *bufio.Writer
	stderr io.Writer
	// terminal is set if stdout is one.
	terminal bool
	bar      *progress
	// started is set once the command line has been accepted.
	started bool
	// noted holds the notes that have been shown.
	noted sync.Map
}

// run runs one command and returns its exit code.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: bufio.NewWriterSize(stdout, 64<<10), stderr: stderr, terminal: isTerminal(stdout), bar: newProgress(stderr)}
	root := a.root()
	root.SetArgs(append([]string{}, args...)) // nil would mean the process's own
	cmd, err := root.ExecuteContextC(ctx)
	a.bar.clear()
	_, usage := errors.AsType[*convert.UsageError](err)
	usage = usage || err != nil && !a.started
	if flushErr := a.stdout.Flush(); err == nil {
		err = flushErr
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, syscall.EPIPE) && cmd.Annotations[listing] != "":
		return 0
	case usage:
		a.complain(inOneLine.Replace(err.Error()))
		fmt.Fprintf(stderr, "Usage: %s\nRun '%s --help' for more.\n", useLine(cmd), cmd.CommandPath())
		return exitUsage
	case ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))):
		a.complain("interrupted")
	default:
		a.complain(err.Error())
	}
	if errors.Is(err, kv.ErrCorrupt) && cmd.Name() != "verify" && cmd.Name() != "repair" {
		a.complain(`"larder verify" lists a store's damage, and "larder repair" copies what is intact`)
	}
	if partial, ok := errors.AsType[*convert.PartialError](err); ok {
		a.complain(partial.Outcome())
	}
	return exitFailure
}

// inOneLine rewrites cobra's list of the commands that may have been meant.
var inOneLine = strings.NewReplacer("\n\nDid you mean this?\n\t", "; try ", "\n\t", " or ")

// listing marks the commands whose reader may stop early, as head does.
const listing = "listing"

func useLine(cmd *cobra.Command) string {
	if cmd.HasSubCommands() {
		return cmd.CommandPath() + " COMMAND"
	}
	return cmd.UseLine()
}

func usagef(format string, args ...any) error {
	return &convert.UsageError{Message: fmt.Sprintf(format, args...)}
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "larder",
		Short: "An embedded key-value store for training data",
		Long: `Larder keeps training data in stores that serve shuffled batches fast.

A STORE is a file, a database's directory, a folder of shards, or an s3:// or
hdfs:// URL. Stores and files are recognised by their content.`,
		Example: `  larder import train-images-idx3-ubyte.gz train-labels-idx1-ubyte.gz train.bin --level 1
  larder info train.bin
  larder preview train.bin sheet.png
  larder export train.bin train.parquet`,
		Version:          version(),
		SilenceErrors:    true,
		SilenceUsage:     true,
		PersistentPreRun: func(*cobra.Command, []string) { a.started = true },
		RunE: func(cmd *cobra.Command, _ []string) error {
			cmd.SetOut(a.stderr)
			_ = cmd.Help() // it cannot fail
			return usagef("name a command")
		},
	}
	root.SetVersionTemplate("larder {{.Version}}\n")
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Move data:", []*cobra.Command{a.importCommand(), a.exportCommand(), a.fetchCommand(), a.syncCommand(), a.formatsCommand()}},
		{"Look at a store:", a.lookCommands()},
		{"Check a store:", []*cobra.Command{a.verifyCommand(), a.repairCommand()}},
		{"Change a dataset:", a.editCommands()},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID, cmd.Flags().SortFlags = group.title, false
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(engineCommand())
	addBuiltIn(root)
	return root
}

// addBuiltIn adds cobra's own commands, and makes a word that they do not know
// wrong usage, where they would print the help and succeed.
func addBuiltIn(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Example = "  larder help import"
			cmd.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		case "completion":
			cmd.Short = "Print the script that completes commands and flags in a shell"
			cmd.Example = "  larder completion bash > ~/.local/share/bash-completion/completions/larder"
			cmd.RunE = func(*cobra.Command, []string) error { return usagef("name a shell: bash, zsh, fish or powershell") }
		}
	}
}
