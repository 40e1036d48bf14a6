#include "tests/tools/command_line.h"

#include <cmath>

#include "core/io/file.h"
#include "core/io/tensor_file.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

// Y = relu(X + W), where the init net makes W and a placeholder for X.
class RunTest : public CommandLineTest {
 protected:
  RunTest() {
    files_.Write("net", R"(
        device_option { device_type: 1 cuda_gpu_id: 3 }
        op { type: "Add" input: ["X", "W"] output: "sum" }
        op { type: "Relu" input: "sum" output: "Y" })");
    files_.Write("init", R"(
        op { type: "GivenTensorFill" output: "W" arg { name: "shape" ints: 2 }
             arg { name: "values" floats: [10, -10] } }
        op { type: "ConstantFill" output: "X" })");
    files_.Write("x.npy", Npy("<f4", "(2,)", BytesOf({1.F, 2.F})));
  }

  static std::string Run(const std::string& flags) {
    return "run --net net --init_net init --output out " + flags;
  }

  std::string Written() const {
    const auto tensors = ReadTensorFile(files_.Path("out"));
    if (!tensors.ok()) return StrCat(tensors.status());
    std::string text;
    for (const auto& [name, tensor] : *tensors) {
      text += StrCat(name, "=", StrJoin(*tensor.ToValues(), ","), ";");
    }
    return text;
  }
};

TEST_F(RunTest, FeedsAfterTheInitNetOnTheChosenDevice) {
  const Result result = Portafilter(Run("--input X=x.npy --device=cpu"));
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.out, "Y: float32 [2]  11 0\n");
  EXPECT_EQ(result.err, "");
  EXPECT_EQ(Written(), "Y=11,0;");
}

TEST_F(RunTest, WritesExternalOutputsAndFetchedBlobs) {
  files_.Write("net", files_.Read("net") + " external_output: 'sum'");
  EXPECT_EQ(Portafilter(Run("--input X=x.npy --fetch W,sum")).out,
            "sum: float32 [2]  11 -8\nW: float32 [2]  10 -10\n");
  EXPECT_EQ(Written(), "W=10,-10;sum=11,-8;");
}

TEST_F(RunTest, SummarizesLargeOutputs) {
  files_.Write("net", "op { type: 'Sum' input: 'X' output: 'Y' }");
  files_.Write("x.npy", Npy("<f8", "(3, 3)",
                            BytesOf<double>({1, 9, -2, NAN, 0, 0, 0, 0, 0})));
  EXPECT_EQ(Portafilter("run --net net --input X=x.npy").out,
            "Y: float64 [3, 3]  min -2, mean 1, max 9 at 1, 1 NaN\n");
}

TEST_F(RunTest, ReadsItsOwnOutputFromAPipe) {
  const Result result = Shell(
      "\"$PF\" run --net net --init_net init --fetch X,W --output /dev/stdout |"
      "\"$PF\" run --net net --input /dev/stdin --output out");
  EXPECT_EQ(Written(), "Y=10,0;");
  EXPECT_TRUE(Holds(result.err, "the net never reads 'Y'"));
}

TEST_F(RunTest, AppliesOperatorArguments) {
  EXPECT_EQ(Portafilter(Run("--op_args value=12.0")).status, 0);
  EXPECT_EQ(Written(), "Y=22,2;");
  EXPECT_TRUE(Refuses(Run("--op_args valeu=1"), "--op_args: no operator has"));
}

TEST_F(RunTest, SaysOnceWhyItUsesTheCpu) {
  const std::string said = Portafilter(Run("")).err;
  EXPECT_TRUE(said.starts_with("portafilter: using the CPU: ")) << said;
  EXPECT_EQ(StrSplit(said, '\n').size(), 1) << said;
}

TEST_F(RunTest, ResolvesPathsWhereBazelRunWasTyped) {
  const Result result = Shell(
      "export BUILD_WORKING_DIRECTORY=$PWD; mkdir -p a.runfiles/portafilter;"
      "cd a.runfiles/portafilter; \"$PF\" " +
      Run("--input X=x.npy"));
  EXPECT_EQ(Written(), "Y=11,0;") << result.err;
}

TEST_F(RunTest, LeavesNoLogFiles) {
  const std::string before = files_.Names();
  EXPECT_EQ(Shell("TEST_TMPDIR=$PWD TMPDIR=$PWD \"$PF\" run --net init --v=1 "
                  "--op_args shape=2")
                .status,
            0);
  EXPECT_EQ(files_.Names(), before);
}

TEST_F(RunTest, RefusesBadInputByName) {
  files_.Write("x64.npy", Npy("<f8", "(2,)", BytesOf({1.0, 2.0})));
  files_.Write("x3.npy", Npy("<f4", "(3,)", BytesOf({1.F, 2.F, 3.F})));
  files_.Write("lfs", "version https://git-lfs.github.com/spec/v1\n");
  files_.Write("bare", "name: 'bare'");
  const std::pair<std::string, std::string> kCases[] = {
      {Run("--input data=x.npy"),
       "never reads 'data'; its inputs are 'X', 'W'"},
      {Run("--input x.npy"), "write --input NAME=x.npy"},
      {Run("--input X=x.npy,X=x.npy"), "gives the blob 'X' twice"},
      {Run("--input X=absent.npy"), "'absent.npy': No such file"},
      {Run("--input X=lfs"), "lfs: the file is a Git LFS pointer"},
      {Run("--input X=x64.npy"), "'X' is float64, but 'W' is float32"},
      {Run("--input X=x3.npy"), "net: Add (writing 'sum'): "},
      {Run("--fetch summ"), "did you mean 'sum'?"},
      {Run("--device gpu"), "expected auto, cpu, cuda or cuda:N"},
      {Run("--device cuda:-1"), "expected auto, cpu, cuda or cuda:N"},
      {Run("--device cuda"), "--device cuda: "},
      {"run --net net --input X=x.npy", "reads 'W', which neither --input"},
      {"run --net init --init_net net", "look swapped"},
      {"run --net x.npy", "holds tensors, not a net"},
      {"run --net bare", "no operators"},
      {"run --net init --output ./init", "would overwrite the net"},
      {"run --net init --output no/out", "cannot write 'no/out'"},
      {"run", "--net FILE is required"}};
  for (const auto& [arguments, words] : kCases) {
    EXPECT_TRUE(Refuses(arguments, words)) << arguments;
  }
}

TEST_F(RunTest, KeepsTheOldOutputWhenSpaceRunsOut) {
  files_.Write("net", "op { type: 'ConstantFill' output: 'Y' }");
  files_.Write("out", "old");
  const Result result = Shell(
      "ulimit -f 8; \"$PF\" run --net net --op_args shape=9999 --output out");
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(Holds(result.err, "cannot write 'out'"));
  EXPECT_EQ(files_.Read("out"), "old");
}

TEST_F(RunTest, ChecksGradientsOfInputsAndWeights) {
  const Result result =
      Portafilter("gradcheck --net net --init_net init --input X=x.npy");
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_TRUE(Holds(result.out, "X: ok"));
  EXPECT_TRUE(Holds(result.out, "W: ok"));
  EXPECT_TRUE(Refuses("gradcheck --net init", "computes no float output"));
}

TEST_F(CommandLineTest, ChecksGradientsOfAClassifierWithTiesEverywhere) {
  files_.Write("net", R"(
      op { type: "ConstantFill" output: "X"
           arg { name: "shape" ints: [2, 3, 6, 6] } }
      op { type: "ConstantFill" output: "W" arg { name: "value" f: 1 }
           arg { name: "shape" ints: [4, 24] } }
      op { type: "ConstantFill" output: "b" arg { name: "shape" ints: 4 } }
      op { type: "Relu" input: "X" output: "X" }
      op { type: "MaxPool" input: "X" output: "P" arg { name: "kernel" i: 3 }
           arg { name: "stride" i: 2 } }
      op { type: "Concat" input: ["P", "P"] output: ["C", "widths"] }
      op { type: "FC" input: ["C", "W", "b"] output: "Y" }
      op { type: "Softmax" input: "Y" output: "Y" }
      external_output: ["Y", "widths"])");
  const Result result = Portafilter("gradcheck --net net");
  EXPECT_EQ(result.status, 0) << result.out << result.err;
  for (const char* line : {"X: ok", "W: ok", "b: ok"}) {
    EXPECT_TRUE(Holds(result.out, line));
  }
}

TEST_F(CommandLineTest, RefusesStrayWordsAndFlags) {
  const std::pair<std::string, std::string> kCases[] = {
      {"", "expected a command"},
      {"rum", "did you mean 'run'?"},
      {"info --net a", "info has no flag --net"},
      {"gradcheck --output a", "gradcheck has no flag --output"},
      {"run --inputs a", "did you mean '--input'?"},
      {"run --flagfile a", "no flag --flagfile"},
      {"run --net a --net b", "--net is given twice"},
      {"run --net --device cpu", "--net needs a value"},
      {"run --net a b", "unexpected argument 'b'"},
      {"info --v=loud", "not 'loud'"},
      {"ops Relu FC", "unexpected argument 'FC'"},
      {"ops relu", "did you mean 'Relu'?"},
      {"info >&-", "cannot write to standard output"}};
  for (const auto& [arguments, words] : kCases) {
    EXPECT_TRUE(Refuses(arguments, words)) << arguments;
  }
}

TEST_F(CommandLineTest, DescribesItself) {
  const std::pair<std::string, std::string> kCases[] = {
      {"help", "gradcheck"},
      {"--help", "gradcheck"},
      {"help run", "--fetch"},
      {"run --net a -h", "Default: auto."},
      {"info", "GPU: none ("},
      {"ops", "\nMaxPool "},
      {"ops Softmax", "axis (an integer, default 1)"}};
  for (const auto& [arguments, words] : kCases) {
    const Result result = Portafilter(arguments);
    EXPECT_EQ(result.status, 0) << arguments;
    EXPECT_TRUE(Holds(result.out, words));
  }
}

class GpuCommandsTest : public CommandLineTest {};

TEST_F(GpuCommandsTest, NameBadInputBeforeAMissingGpu) {
  files_.Write("bad.csv", "name,op\n");
  files_.Write("good.csv",
               "name,op,dtype,order,n,c_in,c_out,size,kernel,stride,pad,"
               "dilation,group,bias\na,Conv,f32,NCHW,1,1,1,4,3,1,1,1,1,0\n");
  for (const std::string command : {"bench", "tune", "explain"}) {
    EXPECT_TRUE(Refuses(command, "--layers"));
    EXPECT_TRUE(Refuses(command + " --layers bad.csv", "bad.csv: the header"));
    EXPECT_TRUE(Refuses(command + " --layers good.csv", "needs a GPU"));
    EXPECT_TRUE(Refuses(command + " --layers good.csv --device cpu", "a GPU"));
  }
  EXPECT_TRUE(Refuses("explain --problem 'fprop f8 nchw'", "unknown type"));
}

class DocsTest : public CommandLineTest {};

TEST_F(DocsTest, OperatorReferenceIsCurrent) {
  ASSERT_OK_AND_ASSIGN(const std::string page, ReadFile("docs/operators.md"));
  EXPECT_TRUE(page == Portafilter("ops --markdown").out)
      << "Regenerate it: tools/bazel run //tools:portafilter -- ops --markdown "
         "> docs/operators.md";
}

TEST_F(DocsTest, ExampleNetRunsAndHasRightGradients) {
  const std::string net =
      " --net '" + DataPath("docs/examples/upsample.pbtxt") + "'";
  EXPECT_EQ(Portafilter("run" + net).out,
            "upsampled: float32 [1, 1, 4, 4]  "
            "min 0, mean 4.53125, max 9.5 at 7\n");
  const Result check = Portafilter("gradcheck" + net);
  EXPECT_EQ(check.status, 0) << check.err;
  for (const char* blob : {"image", "edge_filter", "edge_bias", "up_filter"}) {
    EXPECT_TRUE(Holds(check.out, StrCat(blob, ": ok")));
  }
}

TEST_F(DocsTest, CustomOperatorRuns) {
  EXPECT_EQ(Shell("'" + DataPath("docs/examples/custom_operator") + "'").out,
            "0 3 6\n");
}

}  // namespace
}  // namespace portafilter
